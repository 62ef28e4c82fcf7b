"""These tests cover the passes that rewrite a network for an engine."""
