"""These tests cover how an emotion is read from a description."""
