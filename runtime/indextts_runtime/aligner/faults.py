"""Judges a take from its alignment: are words missing or wrong, is there speech to spare, or a long silence?

A recogniser doubts many a word that was said well, such as a name. So doubt alone counts only where it is
deep, and otherwise a word must also have had too little time. `python -m bench.aligner` tests the bounds.
"""

from dataclasses import dataclass

import numpy as np

from ..text.languages import UNSPACED
from .timing import BLOCKS_PER_SECOND, HEARD

# Lengths are in letters, of which a word has one more than it shows, and a syllable of its own has three.
SYLLABLE_LETTERS = 3
USUAL_LETTER_SECONDS = 0.06
SQUEEZED = 0.35  # A doubted word with less than this share of its usual time was not said.
MAX_MISSING_LETTERS = 6  # Short words such as "the" are swallowed in good speech too.
STRETCHED = 1.5  # Speech beyond this multiple of a word's usual time is something else.
MAX_SPARE_LETTERS = 9
MAX_SILENCE_SECONDS = 2  # It grows with a slower pace.
# Doubt is a word's negative log confidence beyond the ordinary, and is added up over neighbouring words.
ORDINARY_DOUBT = 1
MAX_DOUBT = 12
WRONG_DOUBT = 6  # A word with so much counts as wholly wrong when takes are ranked.


@dataclass(frozen=True)
class Verdict:
    """Lists a take's faults. `badness` ranks takes, and estimates the wrong words."""

    faults: list[str]
    badness: float

    def __add__(self, other: "Verdict") -> "Verdict":
        return Verdict(self.faults + other.faults, self.badness + other.badness)


def judge(
    words: list[str], times: np.ndarray, confidence: np.ndarray, is_plain: list[bool], has_sound: np.ndarray
) -> Verdict:
    """Finds a take's faults. A word that is not `is_plain`, such as a name, is judged only by its time."""
    if not has_sound.any():
        return Verdict(["it has no sound"], 2.0 * len(words))
    if not words:
        return Verdict([], 0)
    letters = np.array([SYLLABLE_LETTERS if UNSPACED.match(word) else len(word) + 1 for word in words])
    sound_before = np.pad(np.cumsum(has_sound), (1, 0)) / BLOCKS_PER_SECOND
    blocks = np.minimum(np.rint(times * BLOCKS_PER_SECOND).astype(int), len(has_sound))
    # Each word answers for all the sound up to the next, and the first and last for that at the ends.
    seconds = np.diff(sound_before[[0, *blocks[1:, 0], len(has_sound)]])
    is_heard = confidence >= HEARD
    pace = np.median((seconds / letters)[is_heard]) if is_heard.sum() >= 3 else USUAL_LETTER_SECONDS
    given = seconds / max(pace, USUAL_LETTER_SECONDS / 3)

    is_missing = ~is_heard & (given < SQUEEZED * letters)
    spare = given - STRETCHED * letters
    longest, spare_letters = _greatest_run(spare)
    doubt = np.where(is_plain, -np.log(np.maximum(confidence, 1e-12)), 0)
    deepest, deepest_doubt = _greatest_run(doubt - ORDINARY_DOUBT)
    silence = np.diff(np.flatnonzero(np.pad(has_sound, 1, constant_values=True))).max() / BLOCKS_PER_SECOND
    is_too_silent = silence > MAX_SILENCE_SECONDS * max(1, pace / USUAL_LETTER_SECONDS)

    faults = []
    if letters[is_missing].sum() > MAX_MISSING_LETTERS:
        faults.append(f'words are missing from "{words[is_missing.argmax()]}" on')
    elif deepest_doubt > MAX_DOUBT:
        faults.append(f'"{words[deepest]}" was not understood')
    if spare_letters > MAX_SPARE_LETTERS:
        faults.append(f'words are repeated or added near "{words[longest]}"')
    if is_too_silent:
        faults.append(f"it has a silence of {silence:.1f} s")
    wrong = np.maximum(np.minimum(doubt / WRONG_DOUBT, 1), is_missing).sum()
    return Verdict(faults, float(wrong + np.maximum(spare, 0).sum() / MAX_MISSING_LETTERS + is_too_silent))


def _greatest_run(values: np.ndarray) -> tuple[int, float]:
    """Returns the greatest sum of neighbouring values, and the place of that run's greatest value."""
    sums = np.pad(np.cumsum(values), (1, 0))
    end = 1 + int((sums[1:] - np.minimum.accumulate(sums[:-1])).argmax())
    start = int(sums[:end].argmin())
    return start + int(values[start:end].argmax()), float(sums[end] - sums[start])
