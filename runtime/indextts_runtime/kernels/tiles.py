"""Tells the kernels when to take tiles that no GPU could hold."""

import triton


def are_large() -> bool:
    """Triton's interpreter takes time for each step of each program, and hardly any for a tile's size."""
    return bool(triton.knobs.runtime.interpret)
