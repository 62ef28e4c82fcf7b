"""These tests cover the voice store and the voice cache."""
