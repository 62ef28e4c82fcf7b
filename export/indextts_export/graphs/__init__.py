"""Describes each graph to export: its network, its named tensors, and the shapes that it serves."""
