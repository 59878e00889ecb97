"""The labelling dock. It shows and stores; all learning is in the workflows."""
