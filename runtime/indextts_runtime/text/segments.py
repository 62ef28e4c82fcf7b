"""Cuts normalised text into segments, at the most natural places that the token limit allows."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from itertools import pairwise

from .readings import MARKS
from .traced import TracedText

# Places to cut, from the best to the worst.
SENTENCE, CLAUSE, WORD, CHARACTER, INSIDE_EXPRESSION, INSIDE_WORD = range(6)
SHORT = 8  # Tokens. A shorter segment is avoided, as the model speaks it badly.
LONGEST_TOKEN = 16  # Characters. It only bounds the search.

SOUND = re.compile(rf"[{MARKS}].*?[{MARKS}]|\w")
OPENING = re.compile(r"""(?:[“‘(（\[《【「¿¡] ?|(?<= )["'](?! ))+$""")
UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]")


def cut(text: TracedText, count: Callable[[str], int], limit: int) -> Iterator[tuple[int, int]]:
    """The spans of the segments. One passes the limit only if a single reading or character does."""
    ranks = dict(_places(text))
    places = [0, *ranks, len(text.text)]
    last = len(places) - 1
    short = min(SHORT, (limit + 1) // 2)

    def tokens(first: int, end: int) -> int:
        return count(text.text[places[first] : places[end]])

    def reach(first: int, budget: int) -> int:
        """The furthest place that is within `budget` tokens."""
        bound = bisect_right(places, places[first] + budget * LONGEST_TOKEN)
        beyond = first + budget + 1
        while beyond < bound and tokens(first, beyond) <= budget:
            beyond += beyond - first
        ends = range(first + 1, min(beyond, bound))
        return first + bisect_right(ends, budget, key=lambda end: tokens(first, end))

    starts = range(max(0, last - short * LONGEST_TOKEN), last)
    short_tail = starts.start + bisect_left(starts, True, key=lambda first: tokens(first, last) < short)

    first = 0
    while (furthest := reach(first, limit)) < last:
        short_head = reach(first, short - 1)

        def badness(end: int, short_head: int = short_head) -> tuple[int, bool, int, int]:
            rank = ranks[places[end]]
            return max(rank, CHARACTER), end <= short_head or end >= short_tail, rank, -end

        # A longer text can have fewer tokens, so the choice is counted once more.
        choices = sorted(range(first + 1, furthest + 1), key=badness)
        end = next((end for end in choices if tokens(first, end) <= limit), first + 1)
        if end == last:
            break
        yield places[first], places[end]
        first = end
    yield places[first], places[last]


def _places(traced: TracedText) -> Iterator[tuple[int, int]]:
    """Each place between two sounds, with its rank. Punctuation stays with the words that it belongs to."""
    text = traced.text
    for before, after in pairwise(SOUND.finditer(text)):
        gap = text[before.end() : after.start()]
        opening = OPENING.search(gap)
        place = after.start() - (len(opening[0]) if opening else 0)
        unspaced = UNSPACED.match(before[0]) or UNSPACED.match(after[0]) or len(before[0] + after[0]) > 2
        if " " not in gap and not unspaced and not re.search("[,!?…،؟]", gap):
            rank = INSIDE_WORD
        elif traced.origins[before.end() - 1] == traced.origins[after.start()]:
            rank = INSIDE_EXPRESSION
        elif re.search("[!?…؟]", gap) or ("." in gap and not after[0].islower()):
            rank = SENTENCE
        elif re.search("[.,،]", gap):
            rank = CLAUSE
        else:
            rank = WORD if " " in gap else CHARACTER
        yield place, rank
