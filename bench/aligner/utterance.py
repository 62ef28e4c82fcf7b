"""Holds speech whose word times are known, and gives it the faults that IndexTTS is known for."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from indextts_runtime.audio.features import SAMPLE_RATE


@dataclass(frozen=True)
class Utterance:
    """Holds speech at the model's rate, its words with their punctuation, and each one's start and end."""

    language: str
    words: list[str]
    audio: np.ndarray
    times: np.ndarray

    @property
    def text(self) -> str:
        return ("" if self.language == "zh" else " ").join(self.words)


def damaged(utterance: Utterance, choice: int) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the audio with the chosen clause cut out, repeated, and replaced by silence."""
    audio, words, times = utterance.audio, utterance.words, utterance.times
    joins = [
        (times[n, 1] + times[n + 1, 0]) / 2 for n, word in enumerate(words[:-1]) if not word[-1].isalnum()
    ]
    clauses = list(pairwise([0, *(int(join * SAMPLE_RATE) for join in joins), len(audio)]))
    start, end = clauses[choice % len(clauses)]
    before, clause, after = audio[:start], audio[start:end], audio[end:]
    yield "cut out", np.concatenate([before, after])
    yield "repeated", np.concatenate([before, clause, clause, after])
    yield "silenced", np.concatenate([before, np.zeros_like(clause), after])
