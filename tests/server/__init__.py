"""These tests talk to the real `tritonserver` with real clients."""
