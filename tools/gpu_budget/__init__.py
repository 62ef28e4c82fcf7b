"""Counts the work of each GPU stage at full size, with no GPU, and holds it to a budget."""
