"""Finds where the speech starts in a clip."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

BLOCKS_PER_SECOND = 50
# A level is the median of this many blocks, so that the click of a button does not count as speech.
MEDIAN_BLOCKS = 9
ONSET_LEVEL = 10 ** (-30 / 20)  # Speech starts at 30 dB below the clip's highest level.
ROOM_NOISE = 10 ** (-45 / 20)  # Room noise is under -45 dBFS, though quiet speech can be too.
LONG_SILENCE_SECONDS = 2  # A shorter silence stays, as in the official code.
KEPT_SECONDS = 0.25  # This much of a long silence stays before the speech.


def speech_start(samples: np.ndarray, rate: int) -> tuple[int, bool]:
    """Returns the first sample to use, and whether any part is surely louder than room noise."""
    block_size = rate // BLOCKS_PER_SECOND
    block_count = len(samples) // block_size
    if block_count < MEDIAN_BLOCKS:
        return 0, False
    levels = samples[: block_count * block_size].reshape(-1, block_size).std(1)
    levels = np.median(sliding_window_view(levels, MEDIAN_BLOCKS), axis=1)
    first_loud_window = int(np.argmax(levels >= ONSET_LEVEL * levels.max()))
    onset = (first_loud_window + MEDIAN_BLOCKS // 2) * block_size
    start = onset - int(KEPT_SECONDS * rate) if onset > LONG_SILENCE_SECONDS * rate else 0
    return start, bool(levels.max() > ROOM_NOISE)
