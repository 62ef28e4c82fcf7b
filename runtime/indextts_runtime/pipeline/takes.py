"""Draws a segment again until it is heard to say its text, which is what `max_takes` asks for."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..aligner.faults import Verdict
from .alignment import Alignment
from .chunking import AudioPiece
from .remote_stages import RemoteSegment

CUT_OFF = Verdict(["decoding ran to max_mel_tokens"], 100.0)
# A segment that has failed once tends to fail in small ways too, so a retake must have no word in doubt.
CLEAN_BADNESS = 0.9


@dataclass(frozen=True)
class Take:
    """Holds one attempt at a segment, and what was heard in it."""

    segment: RemoteSegment
    piece: AudioPiece
    alignment: Alignment

    def verdict(self) -> Verdict:
        heard = self.alignment.verdict(self.piece.audio)
        return CUT_OFF + heard if self.segment.finish_reason == "length" else heard


def best_take(make: Callable[[int], Take], max_takes: int) -> Take:
    """Returns the first take if it has no fault, or else the best. `make` is given a take's number."""
    takes: list[tuple[Verdict, Take]] = []
    for number in range(max_takes):
        take = make(number)
        verdict = take.verdict()
        takes.append((verdict, take))
        if not verdict.faults and (number == 0 or verdict.badness < CLEAN_BADNESS):
            break
    verdict, take = min(takes, key=lambda each: (bool(each[0].faults), each[0].badness))
    take.segment.takes, take.segment.faults = len(takes), verdict.faults
    return take


def derived_seed(seed: int, segment: int, take: int) -> int:
    return int(np.random.SeedSequence([seed, segment, take]).generate_state(1)[0])
