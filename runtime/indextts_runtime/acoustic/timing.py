"""Works out how many mel frames a segment's codes become, which sets the pace of the speech."""

import math

import numpy as np

from ..audio.features import MEL_HOP, SAMPLE_RATE
from ..errors import InvalidInput
from ..inputs.params import MIN_DURATION_FACTOR

MEL_FRAMES_PER_SEMANTIC = 1.72


def frame_count(semantic_frames: int, duration_factor: float = 1.0) -> int:
    return int(semantic_frames * MEL_FRAMES_PER_SEMANTIC * duration_factor)


def most_frames(semantic_frames: int, max_duration_factor: float) -> int:
    """Allows one frame more than the slowest pace gives, because `fit_to_duration` may round a segment up."""
    return frame_count(semantic_frames, max_duration_factor) + 1


def fit_to_duration(
    semantic_frames: list[int], silent_samples: int, seconds: float, seed: int, max_duration_factor: float
) -> tuple[int, int]:
    """Returns the mel frames of all the segments together, and the padding samples that fill `seconds`."""
    total = sum(semantic_frames)
    frames, padding = divmod(round(seconds * SAMPLE_RATE) - silent_samples, MEL_HOP)
    least = frame_count(total, MIN_DURATION_FACTOR)
    most = frame_count(total, max_duration_factor)
    if not least <= frames <= most:
        # Both figures are rounded inwards, so that a request for either is accepted.
        low = math.ceil((least * MEL_HOP + silent_samples) / SAMPLE_RATE * 1000) / 1000
        high = math.floor(((most + 1) * MEL_HOP - 1 + silent_samples) / SAMPLE_RATE * 1000) / 1000
        raise InvalidInput(
            "target_seconds",
            f"must be between {low} and {high} for this text with seed {seed}, not {seconds}",
        )
    return frames, padding


def share_frames(
    frames: int, semantic_frames: list[int], rates: list[float], max_duration_factor: float
) -> list[int]:
    """Shares mel frames among segments. Their paces are as their `rates`, as far as the limits allow."""
    shares = np.array(semantic_frames)
    if len(set(rates)) > 1:

        def stretched(factor: float) -> np.ndarray:
            return shares * np.clip(factor / np.array(rates), MIN_DURATION_FACTOR, max_duration_factor)

        # The total is linear in the common factor, except where a segment reaches a limit.
        bends = np.unique(np.outer(rates, [MIN_DURATION_FACTOR, max_duration_factor]))
        totals = [stretched(bend).sum() * MEL_FRAMES_PER_SEMANTIC for bend in bends]
        shares = np.rint(stretched(float(np.interp(frames, totals, bends))) * 2**16).astype(np.int64)
    ends = np.cumsum([0, *shares]) * frames // max(shares.sum(), 1)
    return list(np.diff(ends).tolist())
