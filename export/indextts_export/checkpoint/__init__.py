"""Finds or downloads a checkpoint's files, and reads their settings and tensors into the networks."""
