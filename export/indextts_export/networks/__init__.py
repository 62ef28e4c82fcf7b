"""The networks, for inference only. Sequences are [batch, time, channels] at every boundary."""
