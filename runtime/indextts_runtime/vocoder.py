"""Mel to waveform, in windows that overlap by all that the network can see, so they join exactly.

Windows of different lengths share a batch by being padded on a side whose samples are thrown away. So only
the output is masked, and none of the network's hundred activations pays for a mask.
"""

from dataclasses import dataclass, field

import numpy as np

from .audio.features import BANDS, MEL_HOP
from .batcher import LEAST_FILL, REPLAYED_BATCHES, gather
from .engines.base import bucket
from .memory_plan import LARGE
from .repository import Repository

# BigVGAN's late stages hold 50 kB for each frame, many times over, so this bounds a whole batch.
MAX_WINDOW = LARGE.vocoder_frames
WINDOW_STEP = 64


@dataclass(eq=False)
class Stretch:
    """Frames `done` to `end` of a mel are wanted as sound. The rest is context."""

    mel: np.ndarray
    done: int
    end: int
    parts: list[np.ndarray] = field(default_factory=list)
    result: np.ndarray | None = None


class Vocoder:
    def __init__(self, repository: Repository, max_window: int = MAX_WINDOW) -> None:
        self._device = repository.device
        self._bigvgan = repository.load("bigvgan")
        if self._device.memory:
            max_window = min(max_window, repository.memory_plan.workload.vocoder_frames)
        self._reach, self._max_window = repository.manifest.s2mel.vocoder_reach, max_window
        replayed = range(max_window, 2 * self._reach, -WINDOW_STEP) if self._bigvgan.replays else []
        self._buckets = sorted(replayed)
        for size in replayed if repository.records_at_start else []:
            for rows in (rows for rows in REPLAYED_BATCHES if rows * size <= max_window):
                self._bigvgan.run({"mel": np.zeros((rows, size, BANDS), np.float32)}, replay=True)

    def render(self, mel: np.ndarray, first: int = 0, end: int | None = None) -> np.ndarray:
        stretch = Stretch(mel, first, len(mel) if end is None else end)
        if stretch.done == stretch.end:
            return np.zeros(0, np.float32)
        while stretch.result is None:
            self.step([stretch])
        return stretch.result

    def choose(self, waiting: list[Stretch]) -> list[Stretch]:
        return gather(waiting, self._fits, self._bigvgan.replays)

    def step(self, batch: list[Stretch]) -> None:
        size = self._window(batch)
        mels, places = np.zeros((len(batch), size, BANDS), np.float32), []
        for row, stretch in zip(mels, batch, strict=True):
            place = self._place(stretch, size)
            assert place
            real = stretch.mel[max(0, place[0]) : place[0] + size]
            row[max(0, -place[0]) :][: len(real)] = real
            places.append(place)
        outputs = self._bigvgan.run({"mel": mels}, replay=size in self._buckets, last=True)
        audio = self._device.to_host(outputs["audio"])
        for samples, stretch, (first, end) in zip(audio, batch, places, strict=True):
            stretch.parts.append(samples[(stretch.done - first) * MEL_HOP : (end - first) * MEL_HOP])
            stretch.done = end
            if end == stretch.end:
                stretch.result = np.concatenate(stretch.parts)

    def _needed(self, stretch: Stretch) -> int:
        span = min(len(stretch.mel), stretch.end + self._reach) - max(0, stretch.done - self._reach)
        return min(span, self._max_window)

    def _window(self, batch: list[Stretch]) -> int:
        exact = max(map(self._needed, batch))
        size = bucket(exact, self._buckets)
        return size if all(self._place(stretch, size) for stretch in batch) else exact

    def _fits(self, batch: list[Stretch]) -> bool:
        size, needs = self._window(batch), [self._needed(stretch) for stretch in batch]
        placed = all(self._place(stretch, size) for stretch in batch)
        return placed and size * len(batch) <= self._max_window and min(needs) >= LEAST_FILL * max(needs)

    def _place(self, stretch: Stretch, size: int) -> tuple[int, int] | None:
        """Where in the mel a window of this size starts, and up to which frame its sound is right."""
        frames, first = len(stretch.mel), max(0, stretch.done - self._reach)
        if first + size < frames or stretch.end + self._reach <= frames:
            return first, min(stretch.end, first + size - self._reach)
        if size <= frames or stretch.done >= self._reach:
            return frames - size, stretch.end
        # Padding would hide one of the mel's two ends, so the last frames wait for a window of their own.
        return (0, frames - self._reach) if frames >= 2 * self._reach else None
