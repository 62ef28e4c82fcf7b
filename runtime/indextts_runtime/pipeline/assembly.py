"""Lays the segments' audio end to end, with their fades and the pauses around them."""

import numpy as np

from ..audio.features import SAMPLE_RATE


def samples_in(milliseconds: int) -> int:
    return SAMPLE_RATE * milliseconds // 1000


def pause_samples(typed_ms: list[int], interval_ms: int) -> list[int]:
    """Returns the silence before each segment and after the last.

    `typed_ms` has the length of the text's <break> in each place, or -1 where there is none. Such a place
    gets `interval_ms` between two segments, and nothing at either end.
    """
    pauses = []
    for place, milliseconds in enumerate(typed_ms):
        if milliseconds < 0:
            is_between_segments = 0 < place < len(typed_ms) - 1
            milliseconds = interval_ms if is_between_segments else 0
        pauses.append(samples_in(milliseconds))
    return pauses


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

    def add(self, piece: np.ndarray, ends_segment: bool) -> np.ndarray:
        self._segment_length += len(piece)
        leading_silence = np.zeros(max(0, self._segment_start - self.samples), np.float32)
        audio = np.concatenate([self._tail, piece])
        ready = max(0, len(audio) - self._fade_samples)
        self._tail = audio[ready:]
        parts = [leading_silence, audio[:ready]]
        if ends_segment:
            parts += self._end_segment()
        self.samples += sum(len(part) for part in parts)
        return np.concatenate(parts)

    def _end_segment(self) -> list[np.ndarray]:
        """Returns the segment's faded tail and the pause after it."""
        end = self._segment_start + self._segment_length
        self.spans.append((self.segment_start, end / SAMPLE_RATE))
        pause = self._pauses[len(self.spans)]
        faded = self._tail * np.linspace(1, 0, len(self._tail) + 1, dtype=np.float32)[1:]
        self._segment_start = end + pause
        self._segment_length = 0
        self._tail = np.zeros(0, np.float32)
        return [faded, np.zeros(pause, np.float32)]
