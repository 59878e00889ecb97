"""Object detection from weak labels, on arrays."""
