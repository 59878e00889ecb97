"""The steps of scene classification."""
