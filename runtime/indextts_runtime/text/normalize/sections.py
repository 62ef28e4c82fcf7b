"""Reads a typed text into the spoken form of each section between its breaks."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from ...errors import InvalidInput
from ..languages import SENTENCE_END, UNSPACED, Languages
from ..markup.breaks import split_at_breaks
from ..markup.document import parse_document
from ..nemo import NemoGrammars
from ..traced import TracedText
from .normalizer import Normalizer
from .terms import Terms

CONTEXT_CHARACTERS = 100  # No rule of the normaliser looks further than this.
SURROGATES = re.compile("[\ud800-\udfff]+")


class Section(NamedTuple):
    """Holds what is spoken of the places `typed`, and the milliseconds of the break that follows."""

    spoken: TracedText
    typed: range
    pause: int


class Neighbours(NamedTuple):
    """The typed texts on either side of a text. They are cues to its numbers and its language."""

    before: str = ""
    after: str = ""


class Reading:
    """Parses a text's markup, which shows its language, and then normalises it.

    Each neighbour's markup is parsed apart, so it can neither hide a word of the text nor reveal one.
    """

    def __init__(
        self,
        typed: str,
        neighbours: Neighbours,
        terms: Terms,
        nemo: NemoGrammars,
        marks_readings: bool,
        languages: Languages,
        warnings: list[str],
    ) -> None:
        self.document = parse_document(typed, marks_readings, warnings)
        self._neighbours = neighbours
        self._before, self._after = map(_plain, neighbours)
        self._normalizer = Normalizer(terms, nemo, marks_readings, languages, self.document.inserts, warnings)
        self.visible = f"{self._before} {self.document.text.text} {self._after}"
        self.guess = languages.guess(self.visible)

    def sections(self, language: str, is_guessed: bool) -> list[Section]:
        breaks, text = list(split_at_breaks(self.document.source)), self.document.text
        sections = []
        for number, (typed, pause) in enumerate(breaks):
            places = range(typed.origins[0], typed.origins[-1] + 1) if typed.text else range(0)
            part = text.between(places.start, places.stop)
            # Only the outer sections have neighbours that no break parts from them.
            if number == 0 and self._before:
                before = _last_sentences(self._before)
                before += _gap(self._neighbours.before, self.document.source.text)
                part = TracedText.join([TracedText(before, [-1] * len(before)), part])
            if number == len(breaks) - 1 and self._after:
                after = _gap(self.document.source.text, self._neighbours.after) + self._after
                part = TracedText.join([part.trimmed(), TracedText(after, [places.stop] * len(after))])
            spoken = self._normalizer.normalize(part, language, is_guessed, places)
            sections.append(Section(spoken, places, pause))
        return sections


@lru_cache(4)  # A text that is still being written is read several times beside the same neighbour.
def _plain(neighbour: str) -> str:
    with suppress(InvalidInput):  # A cue that is past a limit is no reason to refuse the text.
        return (
            SURROGATES.sub(" ", parse_document(neighbour, False, []).text.text).strip() if neighbour else ""
        )
    return ""


def _last_sentences(text: str) -> str:
    """Returns the end of a text, from the start of a sentence, which has a language of its own."""
    ends = SENTENCE_END.finditer(text, 0, max(0, len(text) - CONTEXT_CHARACTERS))
    return text[max((end.end() for end in ends), default=0) :]


def _gap(left: str, right: str) -> str:
    """Returns the space between two typed texts. Two words that touch are kept apart."""
    typed = left[len(left.rstrip()) :] + right[: len(right) - len(right.lstrip())]
    is_spaced = typed or not (UNSPACED.search(left[-2:] + right[:1]) or not right[:1].isalnum())
    return "\n" * min(2, typed.count("\n")) or (" " if is_spaced else "")
