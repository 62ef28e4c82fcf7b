"""These tests cover how reference clips are decoded and turned into features."""
