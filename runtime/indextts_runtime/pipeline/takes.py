"""Draws a segment again until it is heard to say its text, which is what `max_takes` asks for."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..aligner.faults import Verdict
from .chunking import AudioPiece
from .hearing import Hearing
from .remote_stages import RemoteSegment

CUT_OFF = Verdict(["decoding ran to max_mel_tokens"], 100.0)


@dataclass(frozen=True)
class Take:
    """Holds one attempt at a segment, and what was heard in it."""

    segment: RemoteSegment
    piece: AudioPiece
    hearing: Hearing

    def verdict(self) -> Verdict:
        heard = self.hearing.verdict(self.piece.audio)
        return CUT_OFF + heard if self.segment.finish_reason == "length" else heard


def best_take(make: Callable[[int], Take], max_takes: int) -> Take:
    """Returns the first take without a fault, or else the least bad. `make` is given a take's number."""
    best: tuple[Verdict, Take] | None = None
    for number in range(max_takes):
        take = make(number)
        verdict = take.verdict()
        if best is None or not verdict.faults or verdict.badness < best[0].badness:
            best = verdict, take
        if not verdict.faults:
            break
    assert best
    verdict, take = best
    take.segment.takes, take.segment.faults = number + 1, verdict.faults
    return take


def derived_seed(seed: int, segment: int, take: int) -> int:
    return int(np.random.SeedSequence([seed, segment, take]).generate_state(1)[0])
