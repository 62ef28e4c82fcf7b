"""Reads the inputs of a speech request, and checks them against the protocol's table."""
