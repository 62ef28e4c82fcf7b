"""These tests cover the export of the companion models."""
