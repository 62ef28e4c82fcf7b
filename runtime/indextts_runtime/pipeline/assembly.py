"""Lays the segments' audio end to end, with their fades and the pauses around them."""

from typing import NamedTuple

import numpy as np

from ..audio.features import SAMPLE_RATE


def samples_in(milliseconds: int) -> int:
    return SAMPLE_RATE * milliseconds // 1000


def pause_samples(typed_ms: list[int], gaps_ms: int | list[int]) -> list[int]:
    """Returns the silence before each segment and after the last.

    `typed_ms` has the length of the text's <break> in each place, or -1 where there is none. Such a place
    gets `gaps_ms`, or its own of them, between two segments, and nothing at either end.
    """
    gaps = np.broadcast_to(gaps_ms, len(typed_ms) - 2).tolist()
    return [
        samples_in(gap if typed < 0 else typed) for typed, gap in zip(typed_ms, [0, *gaps, 0], strict=True)
    ]


def _fade_out(samples: int) -> np.ndarray:
    """Returns a raised cosine that ends at 0. Unlike a straight line, it has no corner at either end."""
    return (1 + np.cos(np.linspace(0, np.pi, samples + 1, dtype=np.float32)[1:])) / 2


class Passage(NamedTuple):
    """Some speech and the pauses around it. A pause is only a count of samples, so it takes no memory."""

    silence_before: int
    speech: np.ndarray
    silence_after: int

    @property
    def length(self) -> int:
        return self.silence_before + len(self.speech) + self.silence_after


def joined(passages: list[Passage]) -> np.ndarray:
    """Returns the passages as one waveform. The pages of its pauses are never written."""
    audio = np.zeros(sum(passage.length for passage in passages), np.float32)
    position = 0
    for passage in passages:
        start = position + passage.silence_before
        audio[start : start + len(passage.speech)] = passage.speech
        position += passage.length
    return audio


def silences(passages: list[Passage]) -> list[tuple[int, int]]:
    """Returns each pause's start and length in the waveform that `joined` gives."""
    found, position = [], 0
    for passage in passages:
        found.append((position, passage.silence_before))
        position += passage.length
        found.append((position - passage.silence_after, passage.silence_after))
    return [(start, length) for start, length in found if length]


class AudioAssembler:
    """Takes the segments' audio piece by piece. What `add` returns, call after call, is the whole audio."""

    def __init__(self, pauses: list[int], fade_ms: int) -> None:
        self._pauses = list(pauses)
        self._fade_samples = samples_in(fade_ms)
        # The last samples are held back, because they must be faded if their segment turns out to end there.
        self._tail = np.zeros(0, np.float32)
        self._segment_start = pauses[0]
        self._segment_length = 0
        self.samples = 0  # So many have been returned.
        self.spans: list[tuple[float, float]] = []  # Each ended segment has its start and end, in seconds.

    @property
    def segment_start(self) -> float:
        """The time in seconds at which the next piece's segment starts."""
        return self._segment_start / SAMPLE_RATE

    def pad_end(self, samples: int) -> None:
        self._pauses[-1] += samples

    def add(self, piece: np.ndarray, ends_segment: bool) -> Passage:
        self._segment_length += len(piece)
        silence_before = max(0, self._segment_start - self.samples)
        speech = np.concatenate([self._tail, piece])
        ready = max(0, len(speech) - self._fade_samples)
        if ends_segment:
            speech[ready:] *= _fade_out(len(speech) - ready)
            ready = len(speech)
        self._tail = speech[ready:]
        passage = Passage(silence_before, speech[:ready], self._end_segment() if ends_segment else 0)
        self.samples += passage.length
        return passage

    def _end_segment(self) -> int:
        """Returns the length of the pause after the segment."""
        end = self._segment_start + self._segment_length
        self.spans.append((self.segment_start, end / SAMPLE_RATE))
        pause = self._pauses[len(self.spans)]
        self._segment_start = end + pause
        self._segment_length = 0
        return pause
