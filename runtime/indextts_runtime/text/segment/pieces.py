"""Divides a typed text into pieces: its segments, or the sentences that are sent one by one."""

import re
from collections.abc import Callable
from functools import cache
from itertools import pairwise

from indextts_protocol.text.markup import has_words

from ..markup.document import Document
from ..traced import TracedText

# Markup that opens a line or a word belongs to the piece that follows it.
OPENING_MARKUP = re.compile(
    r"""
    (?: (?<=\n) (?: [-+>#| ]* | (?:```|~~~) [\w+#.-]* \n )  # what starts a list, quote, heading, row or code,
      | (?<=\s)                                             # or the start of a word,
    )
    [*_`\[!]* \Z                                            # and any emphasis, code or link that opens here
    """,
    re.VERBOSE,
)
MAX_MARKUP_LENGTH = 16


def piece_starts(typed: str, first_sounds: list[int]) -> list[int]:
    """Returns where each piece starts, given the place of the first sound of each but the first."""
    starts = [0]
    for origin in first_sounds:
        markup = OPENING_MARKUP.search(typed, max(starts[-1] + 1, origin - MAX_MARKUP_LENGTH), origin)
        starts.append(markup.start() if markup else origin)
    return starts


def standing_alone(whole: Document, starts: list[int], parse: Callable[[str], Document]) -> list[int]:
    """Joins pieces until each one's markup means by itself what it means in the whole.

    So no cut falls inside a link, a table or code, nor where the rest of a line would look like a list.
    """

    @cache
    def stands_alone(start: int, end: int) -> bool:
        alone = parse(whole.typed[start:end]).text.moved(start)
        is_speakable = has_words(whole.source.between(start, end).text)  # A lone sign would be refused.
        return is_speakable and _marks(alone) == _marks(whole.text.between(start, end))

    reach = 0  # A piece is first joined to the next. The reach doubles, so that the rounds stay few.
    while len(starts) > 1:
        pieces = list(pairwise([*starts, len(whole.typed)]))
        dropped: set[int] = set()
        for index, piece in enumerate(pieces):
            if index not in dropped and not stands_alone(*piece):
                dropped.update(range(index + 1 - reach, index + 2 + reach))
        if not dropped:
            break
        starts = [start for index, start in enumerate(starts) if not index or index not in dropped]
        reach = 2 * reach or 1
    return starts


def _marks(text: TracedText) -> list[tuple[str, int]]:
    return [mark for mark in zip(text.text, text.origins, strict=True) if not mark[0].isspace()]
