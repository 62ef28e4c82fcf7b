"""These tests cover how the companion models batch and run their requests."""
