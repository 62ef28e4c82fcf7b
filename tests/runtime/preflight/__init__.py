"""Tests of the check at first start."""
