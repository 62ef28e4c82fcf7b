"""Starts and stops the real `tritonserver`."""
