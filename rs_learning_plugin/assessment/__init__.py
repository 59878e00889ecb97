"""Accuracy of maps and detections."""
