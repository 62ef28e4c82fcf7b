"""Cuts text into sentences or clauses while it is still being written."""

import re

from ..controls import has_words

CLOSERS = r"""["'”’»)\]）】」』》*_]*"""
SENTENCE_END = rf"""
    [.!?…؟] {CLOSERS} (?=\s)    # A Western mark needs the space after it, as "3." may yet become "3.14".
    | [。！？]+ {CLOSERS}
    | \n
    | (?<=[\u3040-\u9fff]) [!?]+  # After Chinese or Japanese, no space follows.
"""
CLAUSE_END = r"[,;:،؛] (?=\s) | [，；：、]"
ENDS = {
    "sentence": re.compile(SENTENCE_END, re.VERBOSE),
    "clause": re.compile(f"{SENTENCE_END} | {CLAUSE_END}", re.VERBOSE),
}
# A full stop after one of these does not end a sentence.
ABBREVIATION = re.compile(
    r"""
    (?: \b (?i: mrs? | ms | dr | dra | prof | st | sr | sra | jr | vs | mt | fig | approx | ud )
      | \b [A-HJ-Z]               # an initial, but not the word "I"
      | \b [A-Za-z] \. [A-Za-z]   # such as "e.g."
      | ^ \s* \d{1,2}             # the number of a list's item
    ) \. $
    """,
    re.VERBOSE,
)
LOOK_BACK = 16  # New text can complete an end or an abbreviation that began this many characters before it.


class Splitter:
    """Collects text, and gives it back one sentence or clause at a time. `text` is what has not ended yet."""

    def __init__(self) -> None:
        self.text = ""

    def add(self, text: str, granularity: str) -> list[str]:
        """Returns the sentences or clauses that this text completes."""
        search_from = max(0, len(self.text) - LOOK_BACK)
        self.text += text
        if granularity not in ENDS:
            return []
        pieces = []
        start = 0
        for end in ENDS[granularity].finditer(self.text, search_from):
            piece = self.text[start : end.end()]
            if end[0] != "." or not ABBREVIATION.search(piece, max(0, len(piece) - LOOK_BACK)):
                pieces.append(piece)
                start = end.end()
        self.text = self.text[start:]
        return _with_words(pieces)

    def finish(self) -> list[str]:
        """Returns the text that is left, if it has words."""
        rest = self.text
        self.text = ""
        return _with_words([rest])


def _with_words(pieces: list[str]) -> list[str]:
    return [piece.strip() for piece in pieces if has_words(piece)]
