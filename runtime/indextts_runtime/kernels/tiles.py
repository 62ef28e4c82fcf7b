"""Says how the kernels divide their work. Triton is imported late, as estimates run without it."""

ATTENTION_TILE = 128  # Attention reads so many positions at once.
MOST_SPLITS, MOST_SPLIT_PROGRAMS = 8, 256
# A program of `projection` computes so many rows and columns, from so many blocks of inputs at once.
PROJECTION_ROWS, PROJECTION_COLUMNS, PROJECTION_BLOCKS = 16, 16, 8


def attention_splits(rows: int, heads: int) -> int:
    """Returns how many programs share one head of one sequence. It is a power of two."""
    splits = MOST_SPLITS
    while splits > 1 and rows * heads * splits > MOST_SPLIT_PROGRAMS:
        splits //= 2
    return splits


def most_projected_rows(is_int8: bool) -> int:
    """Past so many rows cuBLAS is better than `projection`, but it must first have 8-bit weights widened."""
    return PROJECTION_ROWS * (2 if is_int8 else 1)


def projection_rows() -> int:
    """Triton uses no tensor cores before Ampere, and the rows that only fill a tile then take time."""
    import triton

    is_old = (
        not triton.knobs.runtime.interpret and triton.runtime.driver.active.get_current_target().arch < 80
    )
    return 2 if is_old else PROJECTION_ROWS


def are_large() -> bool:
    """Tells whether to use large tiles, as Triton's interpreter takes time by the step, not by the tile."""
    import triton

    return bool(triton.knobs.runtime.interpret)
