"""These tests cover how a model's work is queued and batched."""
