"""Wraps FFmpeg's filters as steps that take audio chunk by chunk."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Protocol

import av
import numpy as np

NOTHING = np.zeros(0, np.float32)


class Step(Protocol):
    """Takes the next samples and returns those that are ready. `last` makes it flush the rest."""

    def __call__(self, samples: np.ndarray, last: bool) -> np.ndarray: ...


class Filter:
    """One of FFmpeg's audio filters, as a step."""

    def __init__(self, name: str, options: str, rate: int) -> None:
        self._graph = av.filter.Graph()
        self._rate = rate
        self._position = 0
        source = self._graph.add_abuffer(
            sample_rate=rate, format="flt", layout="mono", time_base=Fraction(1, rate)
        )
        to_float = self._graph.add("aformat", f"sample_fmts=flt:sample_rates={rate}")
        self._graph.link_nodes(
            source, self._graph.add(name, options), to_float, self._graph.add("abuffersink")
        )
        self._graph.configure()

    def __call__(self, samples: np.ndarray, last: bool) -> np.ndarray:
        return np.concatenate([NOTHING, *(frame.to_ndarray()[0] for frame in self.frames(samples, last))])

    def frames(self, samples: np.ndarray, last: bool) -> Iterator[av.AudioFrame]:
        for frame in audio_frames(samples, "flt", self._rate, self._position):
            self._graph.push(frame)
            yield from self._ready()
        self._position += len(samples)
        if last:
            self._graph.push(None)
            yield from self._ready()

    def _ready(self) -> Iterator[av.AudioFrame]:
        while True:
            try:
                frame = self._graph.pull()
            except (av.BlockingIOError, av.EOFError):
                return
            assert isinstance(frame, av.AudioFrame)
            yield frame


class Tempo:
    """Changes the pace, by 0.5 to 2, and keeps the pitch."""

    def __init__(self, tempo: float, rate: int) -> None:
        self._filter = Filter("atempo", str(tempo), rate)
        self._tempo = tempo
        self._rate = rate
        self._taken = self._given = 0

    def __call__(self, samples: np.ndarray, last: bool) -> np.ndarray:
        self._taken += len(samples)
        if last:  # The filter would swallow the end, so silence pushes it out.
            padded = self._filter(np.concatenate([samples, np.zeros(self._rate, np.float32)]), last)
            return padded[: max(0, round(self._taken / self._tempo) - self._given)]
        result = self._filter(samples, last)
        self._given += len(result)
        return result


def audio_frames(samples: np.ndarray, kind: str, rate: int, position: int) -> Iterator[av.AudioFrame]:
    """Yields a second at a time, so that hours of audio are never copied at once."""
    for start in range(0, len(samples), rate):
        piece = np.ascontiguousarray(samples[None, start : start + rate])
        frame = av.AudioFrame.from_ndarray(piece, format=kind, layout="mono")
        frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), position + start
        yield frame
