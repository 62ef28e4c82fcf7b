"""Cuts normalised text into segments, at the most natural boundaries that the token limit allows."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from enum import IntEnum
from itertools import pairwise

from indextts_protocol.text.sentences import OWN_COMMAS, OWN_ENDS

from ..languages import UNSPACED
from ..readings import MARKS
from ..traced import TracedText

SHORT_TOKENS = 8  # A segment with fewer tokens is avoided, as the model speaks it badly.
MAX_TOKEN_CHARACTERS = 16  # No token is taken to be longer. This only bounds the search.

# A sound is what no cut may divide: a whole reading, or else one letter or digit.
SOUND = re.compile(rf"[{MARKS}].*?[{MARKS}]|\w")
OPENING_MARKS = re.compile(
    r"""
    (?: [“‘(（\[《【「¿¡] [ ]?      # a mark that always opens
      | (?<=[ ]) ["'] (?![ ])       # or a straight quote with a space before it and none after
    )+ $
    """,
    re.VERBOSE,
)


class Boundary(IntEnum):
    """Ranks what a cut would divide, from the best place to cut to the worst."""

    SENTENCE = 0
    CLAUSE = 1
    WORD = 2
    CHARACTER = 3
    INSIDE_EXPRESSION = 4
    INSIDE_WORD = 5


def cut_segments(
    text: TracedText, count_tokens: Callable[[str], int], limit: int
) -> Iterator[tuple[int, int]]:
    """Yields each segment's start and end. One passes the limit only if a single sound does."""
    return _Cutter(text, count_tokens, limit).segments()


class _Cutter:
    """Chooses among the boundaries of one text. `first` and `end` are indices into the list of boundaries."""

    def __init__(self, text: TracedText, count_tokens: Callable[[str], int], limit: int) -> None:
        self._text = text.text
        self._count_tokens = count_tokens
        self._limit = limit
        self._short_tokens = min(SHORT_TOKENS, (limit + 1) // 2)
        self._boundaries = dict(find_boundaries(text))
        self._positions = [0, *self._boundaries, len(text.text)]
        self._last = len(self._positions) - 1
        self._short_tail = self._find_short_tail()

    def segments(self) -> Iterator[tuple[int, int]]:
        first = 0
        while first < self._last:
            end = self._choose_end(first)
            yield self._positions[first], self._positions[end]
            first = end

    def _choose_end(self, first: int) -> int:
        furthest = self._furthest_within(first, self._limit)
        if furthest == self._last:
            return furthest
        short_head = self._furthest_within(first, self._short_tokens - 1)

        def badness(end: int) -> tuple[int, bool, int, int]:
            """Avoids cutting into a word or expression, then a short segment, then a weak or early cut."""
            boundary = self._boundaries[self._positions[end]]
            damage = max(boundary, Boundary.CHARACTER)  # The boundaries up to this one do equally little.
            leaves_short_segment = end <= short_head or end >= self._short_tail
            return damage, leaves_short_segment, boundary, -end

        for end in sorted(range(first + 1, furthest + 1), key=badness):
            # A longer text can have fewer tokens, so each choice is counted once more.
            if self._tokens(first, end) <= self._limit:
                return end
        return first + 1

    def _furthest_within(self, first: int, budget: int) -> int:
        """Returns the furthest end within `budget` tokens, by doubling the distance and then bisecting."""
        bound = bisect_right(self._positions, self._positions[first] + budget * MAX_TOKEN_CHARACTERS)
        beyond = first + budget + 1
        while beyond < bound and self._tokens(first, beyond) <= budget:
            beyond += beyond - first
        ends = range(first + 1, min(beyond, bound))
        return first + bisect_right(ends, budget, key=lambda end: self._tokens(first, end))

    def _find_short_tail(self) -> int:
        """Returns the first boundary after which only a short segment would be left."""

        def is_short(first: int) -> bool:
            return self._tokens(first, self._last) < self._short_tokens

        earliest = max(0, self._last - self._short_tokens * MAX_TOKEN_CHARACTERS)
        return earliest + bisect_left(range(earliest, self._last), True, key=is_short)

    def _tokens(self, first: int, end: int) -> int:
        return self._count_tokens(self._text[self._positions[first] : self._positions[end]])


def find_boundaries(text: TracedText) -> Iterator[tuple[int, Boundary]]:
    """Yields a position between each two sounds. Punctuation stays with the words that it belongs to."""
    for before, after in pairwise(SOUND.finditer(text.text)):
        opening = OPENING_MARKS.search(text.text[before.end() : after.start()])
        position = after.start() - len(opening[0]) if opening else after.start()
        yield position, _classify(text, before, after)


def _classify(text: TracedText, before: re.Match[str], after: re.Match[str]) -> Boundary:
    gap = text.text[before.end() : after.start()]
    beside_reading = len(before[0]) > 1 or len(after[0]) > 1
    needs_no_space = beside_reading or UNSPACED.match(before[0]) or UNSPACED.match(after[0])
    if " " not in gap and not needs_no_space and not re.search(f"[,!?…{OWN_COMMAS}{OWN_ENDS}]", gap):
        return Boundary.INSIDE_WORD
    if text.origins[before.end() - 1] == text.origins[after.start()]:
        return Boundary.INSIDE_EXPRESSION
    if re.search(f"[!?…{OWN_ENDS}]", gap) or ("." in gap and not after[0].islower()):
        return Boundary.SENTENCE
    if re.search(f"[.,{OWN_COMMAS}]", gap):
        return Boundary.CLAUSE
    return Boundary.WORD if " " in gap else Boundary.CHARACTER
