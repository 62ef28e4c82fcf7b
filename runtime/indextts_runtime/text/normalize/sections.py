"""Reads a typed text into the spoken form of each section between its breaks."""

from bisect import bisect_left
from typing import NamedTuple

from ..languages import SENTENCE_END, guess_language
from ..markup.breaks import split_at_breaks
from ..markup.document import parse_document
from ..nemo import NemoGrammars
from ..traced import TracedText
from .normalizer import Normalizer
from .terms import Terms

CONTEXT_CHARACTERS = 100  # No rule of the normaliser looks further than this.


class Section(NamedTuple):
    """Holds what is spoken of the places `typed`, and the milliseconds of the break that follows."""

    spoken: TracedText
    typed: range
    pause: int


class Reading:
    """Parses a text's markup once, which shows its language, and then normalises a part of it."""

    def __init__(
        self, typed: str, terms: Terms, nemo: NemoGrammars, marks_readings: bool, warnings: list[str]
    ) -> None:
        self._typed = TracedText.typed(typed)
        self._text, inserts = parse_document(self._typed, marks_readings, warnings)
        self._normalizer = Normalizer(terms, nemo, marks_readings, inserts, warnings)
        self.guess = guess_language(self._text.text)

    def sections(self, language: str, own: range) -> list[Section]:
        """Reads the places `own` as they are read in the whole text. The results' places count from there."""
        breaks = list(split_at_breaks(self._typed[own.start : own.stop]))
        sections = []
        for number, (typed, pause) in enumerate(breaks):
            if not typed.text:
                sections.append(Section(typed, range(0), pause))
                continue
            edges = typed.origins[0], typed.origins[-1] + 1
            start, end = (bisect_left(self._text.origins, at) for at in edges)
            # Only the outer sections have neighbours that no break parts from them.
            first = self._sentence_before(start) if number == 0 and own.start else start
            last = len(self._text.text) if number == len(breaks) - 1 else end
            spoken = self._normalizer.normalize(self._text[first:last], language)
            if (first, last) != (start, end):
                start, end = (bisect_left(spoken.origins, at) for at in edges)
                spoken = spoken[start:end]
            places = range(edges[0] - own.start, edges[1] - own.start)
            sections.append(Section(spoken.moved(-own.start), places, pause))
        return sections

    def _sentence_before(self, position: int) -> int:
        starts = [0, *(end.end() for end in SENTENCE_END.finditer(self._text.text, 0, position))]
        return max(start for start in starts if start <= max(0, position - CONTEXT_CHARACTERS))
