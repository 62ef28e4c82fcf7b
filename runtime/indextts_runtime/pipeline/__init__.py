"""Takes one request from its text to its audio, by calling the inner models. Start at `synthesis.py`."""
