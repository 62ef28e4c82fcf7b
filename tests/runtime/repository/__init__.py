"""These tests cover the memory plan and the profiles that an opened repository gets."""
