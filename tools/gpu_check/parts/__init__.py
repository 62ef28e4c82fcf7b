"""Holds one module for each kind of part. Its `check` prints each verdict as soon as it has it."""
