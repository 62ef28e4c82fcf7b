"""Mixes a track's channels as the official code does, and notices when one of them is better than the mix."""

import numpy as np

from .silence import decibels, levels_of, speech_level

SKETCH_RATE = 4000  # Dropping samples folds the spectrum, but keeps levels and correlations.
MAX_CHANNELS = 8
# Unrelated channels add their powers. If the sum has less than this share of that, they cancel each other.
CANCELLED = 0.3
# A mix is drowned if its speech stands less far above its pauses, and a channel's stands so much further.
DROWNED, CLEARER = decibels(20), decibels(15)
FAINTEST = decibels(-75)


class Mixer:
    """Makes mono blocks, and keeps a thinned copy of the channels to judge them by."""

    def __init__(self, only: int | None = None) -> None:
        self._only = only
        self._sketch: list[np.ndarray] = []

    def mono(self, channels: np.ndarray, rate: int) -> np.ndarray:
        count = channels.shape[1]
        if self._only is not None:
            return channels[:, min(self._only, count - 1)].copy()
        if 1 < count <= MAX_CHANNELS and (not self._sketch or self._sketch[0].shape[1] == count):
            self._sketch.append(channels[:: max(1, rate // SKETCH_RATE)].copy())
        # NumPy's `mean` is ten times as slow along so short an axis.
        return np.einsum("sc->s", channels) / np.float32(count)

    def better_channel(self) -> int | None:
        """Returns the channel to use alone, if the others cancel its speech or drown it."""
        if sum(map(len, self._sketch)) < SKETCH_RATE // 2:
            return None
        channels = np.concatenate(self._sketch).T
        mix, powers = channels.sum(0), channels.var(1)
        if mix.var() < CANCELLED * powers.sum():
            return int(powers.argmax())
        if (mixed := _clarity(mix)) < DROWNED:
            clarities = np.array([_clarity(channel) for channel in channels])
            if clarities.max() > CLEARER * max(1, mixed):
                return int(clarities.argmax())
        return None


def _clarity(samples: np.ndarray) -> float:
    """Returns the ratio of the loud parts' level to the quiet parts'."""
    levels = levels_of(samples, SKETCH_RATE, smoothed=False)
    return speech_level(levels) / max(FAINTEST, float(np.percentile(levels, 10)))
