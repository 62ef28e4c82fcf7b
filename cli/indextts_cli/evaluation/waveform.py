"""Finds the faults that show in the samples themselves: silences, clipping and clicks."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

BLOCK_SECONDS = 0.01
BELOW_SPEECH = 10 ** (-40 / 20)  # This is relative to the loudest block.
INAUDIBLE = 10 ** (-60 / 20)  # This is relative to full scale.
FULL_SCALE = 0.999

ORDER = 16  # This many samples predict the next.
AROUND_SECONDS = 0.02  # This exceeds the deepest voice's period, so that its pulses are not clicks.
CLICK_RATIO = 2
LEAST_CLICK = 0.005


def longest_silence(samples: np.ndarray, rate: int) -> float:
    """Returns the seconds of the longest silence, those at either end included."""
    size = round(BLOCK_SECONDS * rate)
    levels = samples[: len(samples) // size * size].reshape(-1, size).std(1)
    loud = np.flatnonzero(levels > max(BELOW_SPEECH * levels.max(initial=0), INAUDIBLE))
    return float(np.diff([-1, *loud, len(levels)]).max() - 1) * size / rate


def clipped_samples(samples: np.ndarray) -> int:
    return int((np.abs(samples) >= FULL_SCALE).sum())


def ends_in_click(samples: np.ndarray) -> bool:
    """Tells whether the audio ends far from zero. Nothing follows that could mask such a step."""
    return bool(len(samples) and abs(samples[-1]) > LEAST_CLICK)


def has_click(samples: np.ndarray, rate: int, at: int) -> bool:
    """Tells whether linear prediction fails far worse at this sample than anywhere near it."""
    around = round(AROUND_SECONDS * rate)
    near = np.pad(samples, around + ORDER)[at : at + 2 * around + ORDER].astype(np.float64)
    windows = sliding_window_view(near, ORDER + 1)  # Each ends with the sample that the rest predict.
    across = slice(around, around + ORDER + 1)
    clean = np.delete(windows, across, axis=0)
    weights = np.linalg.lstsq(clean[:, :-1], clean[:, -1], rcond=1e-4)[0]
    errors = np.abs(windows[:, -1] - windows[:, :-1] @ weights)
    return bool(errors[across].max() > max(CLICK_RATIO * np.delete(errors, across).max(), LEAST_CLICK))
