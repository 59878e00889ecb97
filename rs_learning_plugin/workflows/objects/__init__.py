"""Steps that the detection workflows share."""
