"""Gives an utterance one of the faults that IndexTTS is known for, in one of its clauses."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from indextts_runtime.audio.features import SAMPLE_RATE


def damaged(
    audio: np.ndarray, words: list[str], times: np.ndarray, choice: int
) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the audio with the chosen clause cut out, repeated, and replaced by silence."""
    joins = [
        (times[n, 1] + times[n + 1, 0]) / 2 for n, word in enumerate(words[:-1]) if not word[-1].isalnum()
    ]
    clauses = list(pairwise([0, *(int(join * SAMPLE_RATE) for join in joins), len(audio)]))
    start, end = clauses[choice % len(clauses)]
    before, clause, after = audio[:start], audio[start:end], audio[end:]
    yield "cut out", np.concatenate([before, after])
    yield "repeated", np.concatenate([before, clause, clause, after])
    yield "silenced", np.concatenate([before, np.zeros_like(clause), after])
