"""Finds where the speech starts in a recording."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

BLOCKS_PER_SECOND = 50
SUSTAINED = 9  # Blocks, of which most must be loud. The click of a record button is not.
BELOW_SPEECH = 10 ** (-30 / 20)
ROOM_NOISE = 10 ** (-45 / 20)  # Of full scale. A quiet recording of speech can be under it too.
LONG_SILENCE_SECONDS = 2  # A shorter one stays, as in the official code.
KEPT_SECONDS = 0.25


def speech_start(samples: np.ndarray, rate: int) -> tuple[int, bool]:
    """The first sample to use, and whether anything is loud enough to be surely more than the room."""
    size = rate // BLOCKS_PER_SECOND
    if len(samples) < SUSTAINED * size:
        return 0, False
    levels = samples[: len(samples) // size * size].reshape(-1, size).std(1)
    levels = np.median(sliding_window_view(levels, SUSTAINED), axis=1)
    onset = (int(np.argmax(levels >= BELOW_SPEECH * levels.max())) + SUSTAINED // 2) * size
    start = onset - int(KEPT_SECONDS * rate) if onset > LONG_SILENCE_SECONDS * rate else 0
    return start, bool(levels.max() > ROOM_NOISE)
