"""Tells the kernels when to take tiles that no GPU could hold."""

import triton


def are_large() -> bool:
    """Tells whether to use large tiles, as Triton's interpreter takes time by the step, not by the tile."""
    return bool(triton.knobs.runtime.interpret)
