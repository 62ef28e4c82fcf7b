"""From typed text to segments of token ids."""
