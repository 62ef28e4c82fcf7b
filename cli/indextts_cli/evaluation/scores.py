"""Scores one take, and sums up the scores of a column."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from . import waveform
from .cases import Case
from .speakers import Embed
from .takes import Take
from .words import Listener, language_of


@dataclass(frozen=True)
class Score:
    """What was measured of one take."""

    heard: str
    errors: int
    words: int
    similarity: float | None  # This is the cosine between its speaker embedding and the given voice's.
    nearest: bool | None  # This is true if no other voice of the list is as similar.
    seconds: float
    longest_silence: float
    clipped_samples: int
    joins: int
    clicks: list[float]  # These are the times, in seconds, of the joins that click.
    end_click: bool
    cut_off: bool

    @property
    def faults(self) -> int:
        found = (self.nearest is False, self.clipped_samples > 0, self.end_click, self.cut_off)
        return self.errors + len(self.clicks) + found.count(True)


class Judge:
    """Scores takes by their words, their likeness to the voice, and the faults in their samples."""

    def __init__(
        self, listener: Listener, embed: Embed | None, voices: dict[Path, Take], lang: str | None
    ) -> None:
        self._listener = listener
        self._embed = embed
        self._lang = lang
        self._voices = {path: embed(clip.for_judges()) for path, clip in voices.items()} if embed else {}

    def score(self, case: Case, take: Take) -> Score:
        language = language_of(case.text, case.language or self._lang)
        samples, rate = take.samples, take.rate
        resampled = take.for_judges()
        heard = self._listener.hear(resampled, language)
        errors, words = self._listener.errors(case.text, heard, language)
        similarity, nearest = self._likeness(case, resampled)
        return Score(
            heard=heard,
            errors=errors,
            words=words,
            similarity=similarity,
            nearest=nearest,
            seconds=len(samples) / rate,
            longest_silence=waveform.longest_silence(samples, rate),
            clipped_samples=waveform.clipped_samples(samples),
            joins=len(take.joins),
            clicks=[at / rate for at in take.joins if waveform.has_click(samples, rate, at)],
            end_click=waveform.ends_in_click(samples),
            cut_off=take.cut_off,
        )

    def _likeness(self, case: Case, samples: np.ndarray) -> tuple[float | None, bool | None]:
        if not (self._embed and case.voice):
            return None, None
        vector = self._embed(samples)
        others = {path: float(vector @ voice) for path, voice in self._voices.items()}
        given = others.pop(case.voice)
        if not others:
            return given, None
        return given, given > max(others.values())


def summarise(scores: list[Score]) -> dict[str, float | None]:
    similarities = [score.similarity for score in scores if score.similarity is not None]
    nearest = [score.nearest for score in scores if score.nearest is not None]
    errors = sum(score.errors for score in scores)
    words = sum(score.words for score in scores)
    return {
        "error_rate": errors / max(words, 1),
        "errors": errors,
        "words": words,
        "similarity": fmean(similarities) if similarities else None,
        "nearest": fmean(nearest) if nearest else None,
        "longest_silence": max(score.longest_silence for score in scores),
        "clipped": sum(score.clipped_samples > 0 for score in scores),
        "joins": sum(score.joins for score in scores),
        "join_clicks": sum(len(score.clicks) for score in scores),
        "end_clicks": sum(score.end_click for score in scores),
        "cut_off": sum(score.cut_off for score in scores),
    }
