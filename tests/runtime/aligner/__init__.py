"""Tests of the aligner that need no export."""
