"""Writes a Triton model repository: its model folders, its checked graphs and its manifests."""
