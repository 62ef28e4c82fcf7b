"""Holds the programs that users and developers run from a checkout, such as `make gpu-check`."""
