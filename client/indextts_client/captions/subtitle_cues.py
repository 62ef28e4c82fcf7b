"""Cuts timed words into cues that can be read at a glance, by their punctuation and their length."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

# These are the usual bounds of broadcasters. A Chinese or Japanese character is two columns wide.
LINE_COLUMNS = 42
MAX_SECONDS = 7
LONG_PAUSE_SECONDS = 1
SENTENCE_MARKS = re.compile("[.!?…。！？؟\n]")
CLAUSE_MARKS = re.compile("[,;:—–，；：、،؛]")
# These belong to the word after them.
OPENING = re.compile(r"""(?:(?<=\s)\S*|[“‘(（\[《【「『¿¡]*)\Z""")


@dataclass(frozen=True)
class Piece:
    """A word with the punctuation and the space around it. `gap` is what lies between it and the next."""

    text: str
    gap: str
    start: float
    end: float


def cues_of(text: str, words: Sequence[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yields cues of at most two lines. `text` is the shown one, in which the words have their places."""
    sentence: list[Piece] = []
    for piece in _pieces(text, words):
        if sentence and (
            SENTENCE_MARKS.search(sentence[-1].gap) or piece.start - sentence[-1].end > LONG_PAUSE_SECONDS
        ):
            yield from _fitting(sentence)
            sentence = []
        sentence.append(piece)
    yield from _fitting(sentence)


def _pieces(text: str, words: Sequence[Mapping[str, Any]]) -> Iterator[Piece]:
    start = 0
    for word, following in pairwise([*words, None]):
        assert word
        end = following["text_start"] if following else len(text)
        gap = text[word["text_end"] : end]
        if following and (opening := OPENING.search(gap)):
            end -= len(opening[0])
        # A line break within a paragraph is only where the author's editor wrapped it.
        gap = gap if gap.count("\n") > 1 else gap.replace("\n", " ")
        yield Piece(text[start:end], gap, word["start"], word["end"])
        start = end


def _fitting(pieces: list[Piece]) -> Iterator[dict[str, Any]]:
    if not pieces:
        return
    lines = [pieces]
    if len(pieces) > 1 and _columns(pieces) > LINE_COLUMNS:
        lines = _halves(pieces)
    seconds = pieces[-1].end - pieces[0].start
    if len(pieces) > 1 and (seconds > MAX_SECONDS or max(map(_columns, lines)) > LINE_COLUMNS):
        for half in _halves(pieces):
            yield from _fitting(half)
    else:
        yield {"lines": list(map(_text, lines)), "start": pieces[0].start, "end": pieces[-1].end}


def _halves(pieces: list[Piece]) -> list[list[Piece]]:
    """Cuts near the middle, and at the end of a clause if one is in the middle half."""

    def badness(cut: int) -> float:
        return abs(cut / len(pieces) - 0.5) - 0.25 * bool(CLAUSE_MARKS.search(pieces[cut - 1].gap))

    cut = min(range(1, len(pieces)), key=badness)
    return [pieces[:cut], pieces[cut:]]


def _text(pieces: list[Piece]) -> str:
    return " ".join("".join(piece.text for piece in pieces).split())


def _columns(pieces: list[Piece]) -> int:
    return sum(2 if unicodedata.east_asian_width(sign) in "WF" else 1 for sign in _text(pieces))
