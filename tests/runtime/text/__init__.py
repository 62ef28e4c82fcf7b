"""These tests cover how text is normalised, divided into segments and tokenised."""
