"""Mixes takes into one track, a block at a time, so that memory does not grow with its length."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from indextts_client.audio.formats import MODEL_RATE
from indextts_client.audio.writer import BLOCK_SECONDS

from .store import Takes

BLOCK = BLOCK_SECONDS * MODEL_RATE


class Track:
    """Each take is added at its start time. Nothing is cut, so a take that overruns sounds under the next."""

    def __init__(self, placed: list[tuple[float, str]], takes: Takes, least_seconds: float) -> None:
        """Lays takes on a track. `placed` has each take's start in seconds, and its key."""
        self._placed = sorted((round(start * MODEL_RATE), key) for start, key in placed)
        self._takes = takes
        self._length = round(least_seconds * MODEL_RATE)
        # Two voices at once can add up to more than full scale.
        self._peak = max([1, *(np.abs(block).max() for block in self._sums())])

    @property
    def seconds(self) -> float:
        return self._length / MODEL_RATE

    def blocks(self) -> Iterator[np.ndarray]:
        return (block / np.float32(self._peak) for block in self._sums())

    def _sums(self) -> Iterator[np.ndarray]:
        """Yields the track's blocks, and reads a take only while it sounds."""
        waiting = deque(self._placed)
        sounding: list[tuple[int, np.ndarray]] = []
        start = 0
        while waiting or start < self._length:
            while waiting and waiting[0][0] < start + BLOCK:
                at, key = waiting.popleft()
                sounding.append((at, self._takes.require(key).samples))
                self._length = max(self._length, at + len(sounding[-1][1]))
            block = np.zeros(BLOCK, np.float32)
            for at, samples in sounding:
                part = samples[max(0, start - at) : start + BLOCK - at]
                block[max(0, at - start) :][: len(part)] += part
            if waiting or start < self._length:
                yield block if waiting else block[: self._length - start]
            start += BLOCK
            sounding = [(at, samples) for at, samples in sounding if at + len(samples) > start]
