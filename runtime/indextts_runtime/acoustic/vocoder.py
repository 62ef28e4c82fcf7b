"""Mel to waveform, in windows that overlap by all that the network can see, so they join exactly.

Windows of different lengths share a batch by being padded on a side whose samples are thrown away. So only
the output is masked, and none of the network's hundred activations pays for a mask.
"""

from dataclasses import dataclass, field

import numpy as np

from ..audio.features import BANDS, MEL_HOP
from ..engines.interface import bucket
from ..hosting.batch_selection import CAPTURED_BATCH_SIZES, MIN_FILL, select_batch
from ..repository.parts import Repository

WINDOW_STEP = 64


@dataclass(eq=False)
class VocoderRequest:
    """Frames `done` to `end` of a mel are wanted as sound. The rest is context."""

    mel: np.ndarray
    done: int
    end: int
    parts: list[np.ndarray] = field(default_factory=list)
    result: np.ndarray | None = None


class Vocoder:
    def __init__(self, repository: Repository, max_window: int | None = None) -> None:
        self._limits = repository.manifest.limits
        max_window = max_window or self._limits.max_vocoder_window
        self._device = repository.device
        self._bigvgan = repository.load("bigvgan")
        if self._device.memory:
            max_window = min(max_window, repository.memory_plan.workload.vocoder_frames)
        self._receptive_field, self._max_window = repository.manifest.s2mel.vocoder_reach, max_window
        replayed = range(max_window, 2 * self._receptive_field, -WINDOW_STEP) if self._bigvgan.replays else []
        self._buckets = sorted(replayed)
        for size in replayed if repository.captures_at_start else []:
            for rows in (rows for rows in CAPTURED_BATCH_SIZES if rows * size <= max_window):
                self._bigvgan.run({"mel": np.zeros((rows, size, BANDS), np.float32)}, replay=True)

    def render(self, mel: np.ndarray, first: int = 0, end: int | None = None) -> np.ndarray:
        request = VocoderRequest(mel, first, len(mel) if end is None else end)
        if request.done == request.end:
            return np.zeros(0, np.float32)
        while request.result is None:
            self.step([request])
        return request.result

    def choose(self, waiting: list[VocoderRequest]) -> list[VocoderRequest]:
        return select_batch(waiting, self._fits, self._limits.max_batch_size, self._bigvgan.replays)

    def step(self, batch: list[VocoderRequest]) -> None:
        size = self._window(batch)
        mels, places = np.zeros((len(batch), size, BANDS), np.float32), []
        for row, request in zip(mels, batch, strict=True):
            place = self._place(request, size)
            assert place
            real = request.mel[max(0, place[0]) : place[0] + size]
            row[max(0, -place[0]) :][: len(real)] = real
            places.append(place)
        outputs = self._bigvgan.run({"mel": mels}, replay=size in self._buckets, release_memory=True)
        audio = self._device.to_host(outputs["audio"])
        for samples, request, (first, end) in zip(audio, batch, places, strict=True):
            request.parts.append(samples[(request.done - first) * MEL_HOP : (end - first) * MEL_HOP])
            request.done = end
            if end == request.end:
                request.result = np.concatenate(request.parts)

    def _needed(self, request: VocoderRequest) -> int:
        span = min(len(request.mel), request.end + self._receptive_field) - max(
            0, request.done - self._receptive_field
        )
        return min(span, self._max_window)

    def _window(self, batch: list[VocoderRequest]) -> int:
        exact = max(map(self._needed, batch))
        size = bucket(exact, self._buckets)
        return size if all(self._place(request, size) for request in batch) else exact

    def _fits(self, batch: list[VocoderRequest]) -> bool:
        size, needs = self._window(batch), [self._needed(request) for request in batch]
        placed = all(self._place(request, size) for request in batch)
        return placed and size * len(batch) <= self._max_window and min(needs) >= MIN_FILL * max(needs)

    def _place(self, request: VocoderRequest, size: int) -> tuple[int, int] | None:
        """Where in the mel a window of this size starts, and up to which frame its sound is right."""
        frames, first = len(request.mel), max(0, request.done - self._receptive_field)
        if first + size < frames or request.end + self._receptive_field <= frames:
            return first, min(request.end, first + size - self._receptive_field)
        if size <= frames or request.done >= self._receptive_field:
            return frames - size, request.end
        # Padding would hide one of the mel's two ends, so the last frames wait for a window of their own.
        return (0, frames - self._receptive_field) if frames >= 2 * self._receptive_field else None
