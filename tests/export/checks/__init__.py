"""These tests cover the checks that export makes of its own graphs."""
