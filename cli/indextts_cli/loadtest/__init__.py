"""Finds how many listeners a running server or gateway holds."""
