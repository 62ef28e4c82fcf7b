"""Finds where the speech starts in a clip, and the long pauses in it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def decibels(gain: float) -> float:
    return float(10 ** (gain / 20))


BLOCKS_PER_SECOND = 50
# A level is the median of this many blocks, so that the click of a button does not count as speech.
MEDIAN_BLOCKS = 9
ONSET_LEVEL = decibels(-30)  # Speech starts at 30 dB below the clip's highest level.
ROOM_NOISE = decibels(-45)  # Room noise is under -45 dBFS, though quiet speech can be too.
LONG_SILENCE_SECONDS = 2  # A shorter silence stays, as in the official code.
KEPT_SECONDS = 0.25  # This much of a long silence stays beside the speech.
HARMLESS_SECONDS = 3  # Readers pause after a title. Pauses stay unless more than this would go.
SPEECH_BLOCKS = 20  # The speech's level is one that so many blocks reach, which a slammed door does not.
INAUDIBLE = decibels(-45)
NOISE_UNDER_SPEECH = decibels(-12)
STEADY = decibels(6)  # The level of hiss or hum stays within this range, and that of speech never does.
SYLLABLES = decibels(10)


def levels_of(samples: np.ndarray, rate: int, smoothed: bool = True) -> np.ndarray:
    """Returns the level of each block. Smoothed, it lacks half the median's blocks at each end."""
    block_size = rate // BLOCKS_PER_SECOND
    levels = samples[: len(samples) // block_size * block_size].reshape(-1, block_size).std(1)
    if not smoothed:
        return levels
    if len(levels) < MEDIAN_BLOCKS:
        return levels[:0]
    return np.median(sliding_window_view(levels, MEDIAN_BLOCKS), axis=1)


def speech_level(levels: np.ndarray) -> float:
    return float(np.sort(levels)[-SPEECH_BLOCKS:][0])


def speech_start(samples: np.ndarray, rate: int) -> tuple[int, bool]:
    """Returns the first sample to use, and whether any part is surely louder than room noise."""
    if not len(levels := levels_of(samples, rate)):
        return 0, False
    first_loud_window = int(np.argmax(levels >= ONSET_LEVEL * levels.max()))
    onset = (first_loud_window + MEDIAN_BLOCKS // 2) * (rate // BLOCKS_PER_SECOND)
    start = onset - int(KEPT_SECONDS * rate) if onset > LONG_SILENCE_SECONDS * rate else 0
    return start, bool(levels.max() > ROOM_NOISE)


def is_steady(samples: np.ndarray, rate: int) -> bool:
    levels = levels_of(samples, rate)
    return bool(len(levels) and levels.max() < STEADY * np.percentile(levels, 10))


def long_pauses(samples: np.ndarray, rate: int) -> list[tuple[int, int]]:
    """Returns the start and end of each part to leave out. A little of a pause stays beside the speech."""
    levels, span = levels_of(samples, rate), LONG_SILENCE_SECONDS * BLOCKS_PER_SECOND
    if len(levels) <= span:
        return []
    speech = speech_level(levels)
    low, high = np.percentile(sliding_window_view(levels, span), [10, 100], axis=1)
    is_noise = (high < NOISE_UNDER_SPEECH * levels.max()) & (high <= STEADY * low)
    # A breath or a creak leaves a pause a pause. Faint sound that comes and goes all the time may be speech.
    raw = levels_of(samples, rate, smoothed=False)[MEDIAN_BLOCKS // 2 :][: len(levels)]
    dips, usual = np.percentile(sliding_window_view(raw, span), [10, 70], axis=1)
    is_faint = (high < ONSET_LEVEL * speech) & (usual <= SYLLABLES * dips)
    is_pause = np.convolve(is_noise | is_faint | (high < INAUDIBLE * speech), np.ones(span)) > 0

    block_size, kept = rate // BLOCKS_PER_SECOND, int(KEPT_SECONDS * rate)
    pauses = []
    for first, last in np.flatnonzero(np.diff(is_pause, prepend=False, append=False)).reshape(-1, 2).tolist():
        start = (first + MEDIAN_BLOCKS // 2) * block_size + kept if first else 0
        end = (last + MEDIAN_BLOCKS // 2) * block_size - kept if last < len(levels) else len(samples)
        pauses.append((start, end))
    return pauses if sum(end - start for start, end in pauses) > HARMLESS_SECONDS * rate else []
