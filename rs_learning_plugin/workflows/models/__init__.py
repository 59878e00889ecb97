"""The model file, and each kind of model that it can hold."""
