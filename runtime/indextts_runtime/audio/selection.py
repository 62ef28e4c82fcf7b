"""Selects the 15 s of a recording that serve as a reference clip, and reads no more of it than that takes."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from .silence import is_steady, long_pauses, speech_start
from .tracks import UNDECODABLE, TooMuchWork

MIN_SECONDS = 1
MAX_SECONDS = 15
MAX_SKIPPED_SECONDS = 60
RATES = range(4000, 384001)
MAX_SEARCHES = 4  # A level that keeps rising would move the start of the speech a little at every search.

Blocks = Iterator[tuple[np.ndarray, int]]  # Each block is some mono samples and their rate.


@dataclass(frozen=True)
class Clip:
    """Holds the samples that are used of an audio file, and says what was left out."""

    samples: np.ndarray  # mono, float32
    rate: int
    skipped_seconds: float  # These came before the speech.
    was_cut: bool
    paused_seconds: float = 0
    channel: int | None = None  # It is set if one channel is used in place of the mix.

    def warnings(self, name: str) -> list[str]:
        warnings = []
        if self.channel is not None:
            warnings.append(
                f"only channel {self.channel + 1} of {name} was used, as mixing spoils its speech"
            )
        if self.skipped_seconds:
            warnings.append(f"{self.skipped_seconds:.1f} s of silence at the start of {name} were skipped")
        if self.paused_seconds:
            warnings.append(f"{self.paused_seconds:.1f} s of long pauses in {name} were skipped")
        if self.was_cut:
            warnings.append(f"only the first {MAX_SECONDS} s of {name} were used")
        return warnings


def select(blocks: Blocks) -> Clip:
    """Returns the first 15 s that remain when the long silences are left out."""
    samples, rate = next(blocks, (np.zeros(0, np.float32), 0))
    if rate not in RATES:
        raise ValueError("no samples at a usable rate")
    max_length = MAX_SECONDS * rate
    samples, start = _read_to_speech(samples, blocks, rate)
    first = samples[start : start + max_length]
    # Noise alone may only come before the speech, so it is a reason to read on too.
    if np.isfinite(samples).all() and (long_pauses(first, rate) or is_steady(first, rate)):
        samples = _extend_past(
            (MAX_SKIPPED_SECONDS + MAX_SECONDS) * rate, samples, _while_sound(blocks), rate
        )
        if pauses := long_pauses(samples[start:], rate):
            return _without(pauses, samples, start, rate)
    return Clip(first.copy(), rate, start / rate, was_cut=len(samples) > start + max_length)


def _read_to_speech(samples: np.ndarray, blocks: Blocks, rate: int) -> tuple[np.ndarray, int]:
    """Returns the samples up to 15 s after the start of the speech, and that start."""
    max_length, max_skipped = MAX_SECONDS * rate, MAX_SKIPPED_SECONDS * rate
    start = 0
    for search in itertools.count():
        if search == MAX_SEARCHES:
            start = max_skipped
        samples = _extend_past(start + max_length, samples, blocks, rate)
        file_ended = len(samples) <= start + max_length
        start, found_speech = speech_start(samples, rate)
        has_surplus = len(samples) > start + max_length
        searched_enough = len(samples) > max_skipped + max_length
        if file_ended or searched_enough or (found_speech and has_surplus):
            break
        if not found_speech:
            start = min(len(samples), max_skipped)
    return samples, start


def _without(pauses: list[tuple[int, int]], samples: np.ndarray, start: int, rate: int) -> Clip:
    """Leaves out the pauses, whose places count from `start`."""
    is_kept = np.ones(len(samples), bool)
    is_kept[:start] = False
    for first, last in pauses:
        is_kept[start + first : start + last] = False
    # A single word keeps enough of the silence around it to make a clip.
    lacking = MIN_SECONDS * rate - int(is_kept.sum())
    if lacking > 0:
        is_kept[start + np.flatnonzero(~is_kept[start:])[-lacking:]] = True
    kept = np.flatnonzero(is_kept)
    used = kept[: MAX_SECONDS * rate]
    was_cut = len(kept) > len(used)
    paused = (used[-1] + 1 if was_cut else len(samples)) - used[0] - len(used)
    return Clip(samples[used], rate, float(used[0] / rate), was_cut, float(paused / rate))


def _while_sound(blocks: Blocks) -> Blocks:
    """Ends at a fault, which is no reason to refuse a file that has given 15 s."""
    with suppress(TooMuchWork, *UNDECODABLE):
        yield from itertools.takewhile(lambda block: np.isfinite(block[0]).all(), blocks)


def _extend_past(length: int, samples: np.ndarray, blocks: Blocks, rate: int) -> np.ndarray:
    """Appends blocks until there are more than `length` samples, the file ends, or its rate changes."""
    parts = [samples]
    count = len(samples)
    while count <= length:
        block, block_rate = next(blocks, (None, None))
        if block is None or block_rate != rate:
            break
        parts.append(block)
        count += len(block)
    return np.concatenate(parts)
