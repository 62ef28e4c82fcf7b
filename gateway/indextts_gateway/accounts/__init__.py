"""Who calls: their keys, their limits and what they use."""
