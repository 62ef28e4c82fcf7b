"""These tests cover how a model repository is written."""
