"""Tests the programs in tools/ and bench/."""
