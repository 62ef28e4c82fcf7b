"""Shortens the long pauses within a segment's audio, which is what `max_pause_ms` asks for."""

import numpy as np

from ..aligner.timing import BLOCKS_PER_SECOND, find_sound
from ..audio.features import SAMPLE_RATE
from .assembly import samples_in

CROSSFADE = samples_in(5)
Stretches = list[tuple[int, int]]  # Each has the first sample to leave out, and the next to keep.


def long_pauses(audio: np.ndarray, max_pause_ms: int) -> Stretches:
    """Finds what is too much of each pause. Each end keeps a quarter, as a gap may lie beside it."""
    has_sound = find_sound(audio, SAMPLE_RATE)
    if not has_sound.any():
        return []
    changes = np.flatnonzero(np.diff(has_sound, prepend=True, append=True))
    edges = np.where(changes == len(has_sound), len(audio), changes * SAMPLE_RATE // BLOCKS_PER_SECOND)
    longest, cuts = samples_in(max_pause_ms), []
    for start, end in edges.reshape(-1, 2).tolist():
        kept = longest // 4 if start == 0 or end == len(audio) else longest // 2
        first, last = start and start + kept, end if end == len(audio) else end - kept
        if first < last:
            cuts.append((first, last))
    return cuts


def without(audio: np.ndarray, cuts: Stretches) -> np.ndarray:
    """Leaves the cuts out. What follows each fades in over what would have followed, so that none clicks."""
    parts, done, audio = [], 0, audio.copy()
    rising = np.linspace(0, 1, CROSSFADE, dtype=np.float32)
    for first, last in cuts:
        parts.append(audio[done:first])
        if last + CROSSFADE <= len(audio):
            fading = audio[first : first + CROSSFADE] * (1 - rising) if first else 0
            audio[last : last + CROSSFADE] = audio[last : last + CROSSFADE] * rising + fading
        done = last
    return np.concatenate([*parts, audio[done:]])
