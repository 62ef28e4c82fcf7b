"""Limits true peaks: those of the wave between the samples, which a converter or a resampler gives."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .filters import NOTHING

OVERSAMPLING = 8  # ITU-R BS.1770 asks for 4, which can miss a peak by 0.7 dB.
REACH = 64  # A value between two samples is worked out from this many on each side.
MARGIN = 10 ** (-0.3 / 20)  # This covers what the oversampling misses, and what mu-law adds.
SUSPECT = 1 / 3  # Between two samples that are both under this share of the ceiling, no peak is looked for.
RAMP_SECONDS = 0.005  # The gain changes over twice this.
HOLD_SECONDS = 0.02  # It then stays down for a period of the lowest voice, so as not to bend its waves.
PIECE = 1 << 15

_DISTANCES = np.arange(1 - REACH, REACH + 1)[:, None] - np.arange(1, OVERSAMPLING) / OVERSAMPLING
INTERPOLATION = (np.sinc(_DISTANCES) * np.cos(np.pi * _DISTANCES / (2 * REACH)) ** 2).astype(np.float32)


class Limiter:
    """A step that turns the gain down around each peak over the ceiling, and changes no other sample."""

    def __init__(self, rate: int, ceiling: float) -> None:
        self._ceiling = ceiling * MARGIN
        self._ramp, self._hold = round(RAMP_SECONDS * rate), round(HOLD_SECONDS * rate)
        self._ahead = 2 * self._ramp + REACH
        self._behind = self._ahead + self._hold
        self._held = np.zeros(self._behind, np.float32)

    def __call__(self, samples: np.ndarray, last: bool) -> np.ndarray:
        if last:
            samples = np.concatenate([samples, np.zeros(self._ahead, np.float32)])
        pieces = (samples[start : start + PIECE] for start in range(0, len(samples), PIECE))
        return np.concatenate([NOTHING, *map(self._limit, pieces)])

    def _limit(self, piece: np.ndarray) -> np.ndarray:
        """Returns the samples whose surroundings are known, so the result does not depend on the pieces."""
        samples = np.concatenate([self._held, piece], dtype=np.float32)
        self._held = samples[-self._behind - self._ahead :]
        ready = samples[self._behind : len(samples) - self._ahead]
        if not len(ready) or (peaks := true_peaks(samples, self._ceiling * SUSPECT)).max() <= self._ceiling:
            return ready
        # Each gain is the mean of minima that all cover its own peak, so it is never too high.
        width = 2 * self._ramp + 1
        cuts = _sliding_max(1 - self._ceiling / np.maximum(peaks, self._ceiling), width + self._hold)
        totals = np.concatenate([[0], np.cumsum(cuts, dtype=np.float64)])
        return (ready * (1 - (totals[width:] - totals[:-width]) / width)).astype(np.float32)


class PeakMeter:
    """Finds the highest true peak of audio that arrives in pieces, if that is over the ceiling."""

    def __init__(self, ceiling: float) -> None:
        self.peak = self._ceiling = ceiling
        self._held = np.zeros(2 * REACH, np.float32)

    def add(self, piece: np.ndarray) -> None:
        samples = np.concatenate([self._held, piece])
        self._held = samples[-2 * REACH :]
        self.peak = max(self.peak, float(true_peaks(samples, self._ceiling * SUSPECT).max()))


def true_peaks(samples: np.ndarray, floor: float) -> np.ndarray:
    """Returns the peak from each sample up to the next, but for the `REACH` at each end.

    Where both are under `floor`, it is only the larger of the two.
    """
    levels = np.abs(samples)
    peaks = np.maximum(levels[REACH:-REACH], levels[REACH + 1 : 1 - REACH])
    suspects = np.flatnonzero(peaks > floor)
    between = sliding_window_view(samples[1:], 2 * REACH)[suspects] @ INTERPOLATION
    peaks[suspects] = np.maximum(peaks[suspects], np.abs(between).max(axis=1))
    return peaks


def _sliding_max(values: np.ndarray, width: int) -> np.ndarray:
    covered = 1
    while covered < width:
        step = min(covered, width - covered)
        values, covered = np.maximum(values[step:], values[:-step]), covered + step
    return values
