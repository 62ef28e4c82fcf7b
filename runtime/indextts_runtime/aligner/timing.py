"""Finds each word's start and end, from where Whisper attends and from where the audio is silent."""

import numpy as np

from ..audio.features import ENCODER_RATE

HEARD = 0.1  # A word with this much confidence was surely said.
BLOCKS_PER_SECOND = 100
QUIET = 10 ** (-32 / 20)  # A block is silent under this share of the level of the loud ones.
FLOOR = 10 ** (-60 / 20)  # It is always silent under this level.
PAUSE_BLOCKS = 10  # A shorter silence is part of a word, such as the closure of a stop.
FRAGMENT_BLOCKS = 8  # A shorter sound beyond a pause is the edge of the neighbouring word.


def warp(attention: np.ndarray, is_heard: np.ndarray) -> np.ndarray:
    """Divides the frames among the rows in order, by dynamic time warping. Returns the rows' edges.

    `attention` is [rows, frames]. Only a row that `is_heard` is sure of a frame, if there are enough.
    """
    rows, frames = attention.shape
    weights = attention / np.maximum(attention.sum(1, keepdims=True), 1e-12)
    weights /= np.maximum(np.linalg.norm(weights, axis=0), 1e-12)
    sums = np.pad(np.cumsum(weights, axis=1, dtype=np.float64), ((0, 0), (1, 0)))
    # `best[n]` is the greatest weight with which the rows so far can cover the first n frames.
    best = sums[0]
    starts = np.zeros((rows, frames + 1), np.int32)
    places = np.arange(frames + 1)
    for row in range(1, rows):
        gain = best - sums[row]
        peak = np.maximum.accumulate(gain)
        peak_place = np.maximum.accumulate(np.where(gain == peak, places, 0))
        with_frames = np.append(-np.inf, peak[:-1]) + sums[row]
        without = best - is_heard[row]  # Going without costs a row as much as its best frame could give.
        starts[row] = np.where(with_frames >= without, np.append(0, peak_place[:-1]), places)
        best = np.maximum(with_frames, without)
    edges = [frames]
    for row in reversed(range(rows)):
        edges.append(starts[row, edges[-1]])
    return np.array(edges[::-1])


def find_sound(samples: np.ndarray, rate: int = ENCODER_RATE) -> np.ndarray:
    """Says of each hundredth of a second whether it has sound."""
    edges = np.arange(len(samples) * BLOCKS_PER_SECOND // rate + 1) * rate // BLOCKS_PER_SECOND
    if len(edges) < 2:
        return np.zeros(0, bool)
    squares = np.add.reduceat(np.square(samples[: edges[-1]]), edges[:-1])
    levels = np.sqrt(squares / np.diff(edges))
    return levels > max(FLOOR, QUIET * np.percentile(levels, 95))


def without_pauses(times: np.ndarray, has_sound: np.ndarray) -> np.ndarray:
    """Moves each word's start and end in to its sound, since the warping gives every pause to some word."""
    trimmed = times.copy()
    for word, (first, end) in enumerate(np.rint(times * BLOCKS_PER_SECOND).astype(int)):
        blocks = first + np.flatnonzero(has_sound[first:end])
        if len(blocks):
            runs = np.split(blocks, np.flatnonzero(np.diff(blocks) > PAUSE_BLOCKS) + 1)
            least = min(FRAGMENT_BLOCKS, max(map(len, runs)))
            runs = [run for run in runs if len(run) >= least]
            trimmed[word] = runs[0][0] / BLOCKS_PER_SECOND, (runs[-1][-1] + 1) / BLOCKS_PER_SECOND
    return trimmed
