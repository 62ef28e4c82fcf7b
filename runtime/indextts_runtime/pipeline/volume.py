"""Sets each segment's loudness, by its <prosody volume> and by `level_voices`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from indextts_protocol.table import LEVELLED_DB
from indextts_protocol.voices import folded_name

from ..aligner.timing import BLOCKS_PER_SECOND, find_sound
from ..audio.features import SAMPLE_RATE
from .response import Chunk

MOST_LEVELLING = 10 ** (30 / 20)
CEILING = 0.98
LIMITER_BLOCK = 256  # It holds a period of a low voice, so the gain does not follow the wave.


def with_volume(chunks: Iterator[Chunk], gains: list[float], level_voices: bool) -> Iterator[Chunk]:
    """`gains` has each segment's own. With `level_voices`, each chunk is a whole segment."""
    levels, limit = defaultdict[str, VoiceLevel](VoiceLevel), 1.0
    for chunk in chunks:
        speech, gain = chunk.passage.speech, gains[chunk.current_segment["index"]]
        if level_voices:
            gain *= levels[folded_name(chunk.current_segment["voice"])].gain_with(speech)
        speech = speech * np.float32(gain)
        if gain > 1 and len(speech):
            speech, limit = _limited(speech, limit)
        limit = 1.0 if chunk.ended_segments else limit
        yield replace(chunk, passage=chunk.passage._replace(speech=speech))


class VoiceLevel:
    """Measures all that one voice has said so far, so that its whispers stay softer than its shouts."""

    def __init__(self) -> None:
        self._energy = self._samples = 0.0

    def gain_with(self, speech: np.ndarray) -> float:
        self._energy += float(np.square(speech, dtype=np.float64).sum())
        self._samples += find_sound(speech, SAMPLE_RATE).sum() * SAMPLE_RATE / BLOCKS_PER_SECOND
        if not self._samples:
            return 1.0
        return float(min(10 ** (LEVELLED_DB / 20) / np.sqrt(self._energy / self._samples), MOST_LEVELLING))


def _limited(speech: np.ndarray, first_gain: float) -> tuple[np.ndarray, float]:
    """Turns the gain down around each peak over the ceiling. Returns the gain for the next chunk too."""
    starts = np.arange(0, len(speech), LIMITER_BLOCK)
    allowed = CEILING / np.maximum(np.maximum.reduceat(np.abs(speech), starts), CEILING)
    # An edge's gain suits the blocks on both its sides. Only a chunk's first block was not foreseen.
    edges = np.concatenate([[first_gain], np.minimum(allowed[:-1], allowed[1:]), allowed[-1:]])
    gains = np.interp(np.arange(len(speech)), [*starts, len(speech)], edges)
    return np.clip(speech * gains, -1, 1).astype(np.float32), float(edges[-1])
