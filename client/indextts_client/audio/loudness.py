"""Brings audio to a loudness target, by ITU-R BS.1770."""

import numpy as np

from .filters import NOTHING, Filter

SILENCE = -70.0  # The meter reads this until it has heard something.
CEILING = 10 ** (-1 / 20)  # Peaks are limited to -1 dBFS.
MOST_GAIN_DB = 40
FIRST_SECONDS = 1.0  # A stream's loudness means nothing until it is this long.
RAMP_SECONDS = 0.2
ROUNDS = 4
NEAR_ENOUGH_DB = 0.1


class Meter:
    """Measures integrated loudness as the audio arrives."""

    def __init__(self, rate: int) -> None:
        self._filter = Filter("ebur128", "metadata=1", rate)
        self.loudness = SILENCE

    def hear(self, samples: np.ndarray) -> float:
        """Returns the loudness of all audio so far."""
        for frame in self._filter.frames(samples, last=False):
            self.loudness = float(frame.metadata.get("lavfi.r128.I", self.loudness))
        return self.loudness


def measure(samples: np.ndarray, rate: int) -> float:
    """Returns the loudness in LUFS. The meter needs 0.4 s, so a short word is repeated."""
    return Meter(rate).hear(np.resize(samples, max(len(samples), rate)))


def normalize(samples: np.ndarray, rate: int, target: float) -> np.ndarray:
    """Applies one gain to the whole. Limiting the peaks takes loudness away, so it measures again."""
    result = samples
    gain_db = 0.0
    for number in range(ROUNDS):
        loudness = measure(result, rate)
        if loudness <= SILENCE or (number and abs(target - loudness) < NEAR_ENOUGH_DB):
            break
        gain_db = min(gain_db + target - loudness, MOST_GAIN_DB)
        result = _limiter(rate)(samples * np.float32(10 ** (gain_db / 20)), last=True)
    return result


class Leveller:
    """Levels a stream: each chunk gets the gain that suits all audio so far, its own included."""

    def __init__(self, rate: int, target: float) -> None:
        self._rate = rate
        self._target = target
        self._meter = Meter(rate)
        self._limiter = _limiter(rate)
        self._held = NOTHING
        self._gain: float | None = None

    def __call__(self, samples: np.ndarray, last: bool) -> np.ndarray:
        loudness = self._meter.hear(samples)
        if self._gain is None:
            samples = self._held = np.concatenate([self._held, samples])
            if last:
                return normalize(samples, self._rate, self._target)
            if len(np.trim_zeros(samples, "f")) < FIRST_SECONDS * self._rate or loudness <= SILENCE:
                return NOTHING
        if not len(samples):
            return self._limiter(samples, last)
        gain = 10 ** (min(self._target - loudness, MOST_GAIN_DB) / 20)
        gains = np.interp(np.arange(len(samples)), [0, RAMP_SECONDS * self._rate], [self._gain or gain, gain])
        self._gain = float(gains[-1])
        return self._limiter((samples * gains).astype(np.float32), last)


def _limiter(rate: int) -> Filter:
    return Filter("alimiter", f"limit={CEILING}:level=0:latency=1", rate)
