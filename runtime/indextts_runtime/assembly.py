"""Joins the segments' audio."""

import numpy as np

from .audio.features import SAMPLE_RATE


def samples_in(milliseconds: int) -> int:
    return SAMPLE_RATE * milliseconds // 1000


def join(
    parts: list[np.ndarray], pause_ms: int, fade_ms: int
) -> tuple[np.ndarray, list[tuple[float, float]]]:
    """The whole audio, and where each part starts and ends in it, in seconds."""
    pause = samples_in(pause_ms)
    audio = np.zeros(sum(map(len, parts)) + pause * (len(parts) - 1), np.float32)
    spans, start = [], 0
    for part in parts:
        end = start + len(part)
        audio[start:end] = part
        fade = min(samples_in(fade_ms), len(part))
        audio[end - fade : end] *= np.linspace(1, 0, fade + 1, dtype=np.float32)[1:]
        spans.append((start / SAMPLE_RATE, end / SAMPLE_RATE))
        start = end + pause
    return audio, spans
