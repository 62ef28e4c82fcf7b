"""The adapter: the only code that touches Triton's Python backend."""
