"""The recordings of the official code, and the comparison of each stage with them."""
