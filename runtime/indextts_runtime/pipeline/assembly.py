"""Lays the segments' audio end to end, with their fades and the pauses around them."""

import numpy as np

from ..audio.features import SAMPLE_RATE


def samples_in(milliseconds: int) -> int:
    return SAMPLE_RATE * milliseconds // 1000


def pause_samples(typed: list[int], interval_ms: int) -> list[int]:
    """The silence before each segment and after the last. In `typed`, -1 stands for no <break>."""
    usual = [0, *[interval_ms] * (len(typed) - 2), 0]
    return [samples_in(default if ms < 0 else ms) for ms, default in zip(typed, usual, strict=True)]


class AudioAssembler:
    """What `add` returns, call after call, is the whole audio."""

    def __init__(self, pauses: list[int], fade_ms: int) -> None:
        self._pauses, self._fade = pauses, samples_in(fade_ms)
        self._held = np.zeros(0, np.float32)  # What a fade would reach if the segment ended now.
        self._start = pauses[0]
        self._length = 0  # Of the segment so far.
        self.samples = 0  # Returned so far.
        self.spans: list[tuple[float, float]] = []  # Of the segments that have ended, in seconds.

    @property
    def start(self) -> float:
        """Of the segment that the next piece belongs to."""
        return self._start / SAMPLE_RATE

    def add(self, piece: np.ndarray, ends_segment: bool) -> np.ndarray:
        self._length += len(piece)
        lead = np.zeros(max(0, self._start - self.samples), np.float32)
        audio = np.concatenate([self._held, piece])
        fade = min(self._fade, len(audio))
        audio, self._held = audio[: len(audio) - fade], audio[len(audio) - fade :]
        parts = [lead, audio]
        if ends_segment:
            end = self._start + self._length
            self.spans.append((self.start, end / SAMPLE_RATE))
            pause = self._pauses[len(self.spans)]
            faded = self._held * np.linspace(1, 0, fade + 1, dtype=np.float32)[1:]
            parts += [faded, np.zeros(pause, np.float32)]
            self._start, self._length, self._held = end + pause, 0, self._held[:0]
        self.samples += sum(map(len, parts))
        return np.concatenate(parts)
