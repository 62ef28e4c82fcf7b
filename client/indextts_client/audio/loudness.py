"""Brings audio to a loudness target, by ITU-R BS.1770."""

from collections.abc import Callable, Generator, Iterable, Iterator

import numpy as np

from .filters import NOTHING, Filter
from .limiter import Limiter

SILENCE = -70.0  # The meter reads this until it has been given some sound.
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

    def add(self, samples: np.ndarray) -> float:
        """Takes the next samples, and returns the loudness of all audio so far."""
        for frame in self._filter.frames(samples, last=False):
            self.loudness = float(frame.metadata.get("lavfi.r128.I", self.loudness))
        return self.loudness


def normalized(
    blocks: Callable[[], Iterable[np.ndarray]], rate: int, target: float, ceiling: float
) -> Iterator[np.ndarray]:
    """Yields the blocks with one gain applied. Limiting the peaks takes loudness away, so it measures again.

    `blocks` reads the audio from its start. While it is measured, each block read yields an empty one.
    """
    gain_db: float | None = None
    for _ in range(ROUNDS):
        loudness = yield from _measuring(amplified(blocks(), rate, gain_db, ceiling), rate)
        if loudness <= SILENCE or (gain_db is not None and abs(target - loudness) < NEAR_ENOUGH_DB):
            break
        gain_db = min((gain_db or 0) + target - loudness, MOST_GAIN_DB)
    yield from amplified(blocks(), rate, gain_db, ceiling)


def _measuring(blocks: Iterable[np.ndarray], rate: int) -> Generator[np.ndarray, None, float]:
    """Returns the loudness in LUFS. The meter needs 0.4 s, so a short word is repeated."""
    meter, first_second = Meter(rate), NOTHING
    for block in blocks:
        meter.add(block)
        first_second = np.concatenate([first_second, block[: rate - len(first_second)]])
        yield NOTHING
    return meter.loudness if len(first_second) == rate else Meter(rate).add(np.resize(first_second, rate))


def amplified(
    blocks: Iterable[np.ndarray], rate: int, gain_db: float | None, ceiling: float
) -> Iterator[np.ndarray]:
    if gain_db is None:
        yield from blocks
        return
    limiter = Limiter(rate, ceiling)
    for block in blocks:
        yield limiter(block * np.float32(10 ** (gain_db / 20)), last=False)
    yield limiter(NOTHING, last=True)


class Leveller:
    """Levels a stream: each chunk gets the gain that suits all audio so far, its own included."""

    def __init__(self, rate: int, target: float, ceiling: float) -> None:
        self._rate = rate
        self._target, self._ceiling = target, ceiling
        self._meter = Meter(rate)
        self._limiter = Limiter(rate, ceiling)
        self._held = NOTHING
        self._gain: float | None = None

    def __call__(self, samples: np.ndarray, last: bool) -> np.ndarray:
        loudness = self._meter.add(samples)
        if self._gain is None:
            samples = self._held = np.concatenate([self._held, samples])
            if last:
                blocks = normalized(lambda: [samples], self._rate, self._target, self._ceiling)
                return np.concatenate(list(blocks))
            if len(np.trim_zeros(samples, "f")) < FIRST_SECONDS * self._rate or loudness <= SILENCE:
                return NOTHING
        if not len(samples):
            return self._limiter(samples, last)
        gain = 10 ** (min(self._target - loudness, MOST_GAIN_DB) / 20)
        gains = np.interp(np.arange(len(samples)), [0, RAMP_SECONDS * self._rate], [self._gain or gain, gain])
        self._gain = float(gains[-1])
        return self._limiter((samples * gains).astype(np.float32), last)
