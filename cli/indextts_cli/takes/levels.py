"""Brings the speakers of a joined recording to one loudness, and leaves each line its own within that."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from indextts_client.audio.formats import MODEL_RATE
from indextts_client.audio.limiter import Limiter
from indextts_client.audio.loudness import MOST_GAIN_DB, SILENCE, Meter
from indextts_protocol.table import LEVELLED_DB

CEILING = 0.98


def gains_of(takes: Iterable[tuple[str, np.ndarray]]) -> dict[str, float]:
    """Takes each line's voice and samples, and returns each voice's gain."""
    meters = defaultdict[str, Meter](lambda: Meter(MODEL_RATE))
    for voice, samples in takes:
        # The meter needs 0.4 s, so a short word is repeated.
        meters[voice].add(np.resize(samples, max(len(samples), MODEL_RATE)))
    return {
        voice: 10 ** (min(LEVELLED_DB - meter.loudness, MOST_GAIN_DB) / 20) if meter.loudness > SILENCE else 1
        for voice, meter in meters.items()
    }


def with_gain(samples: np.ndarray, gain: float) -> np.ndarray:
    return Limiter(MODEL_RATE, CEILING)(samples * np.float32(gain), last=True)
