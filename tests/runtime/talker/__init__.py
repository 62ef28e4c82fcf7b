"""These tests cover the scheduler, the decoder, sampling and beam search."""
