"""Steps that the land-cover workflows and the dock share."""
