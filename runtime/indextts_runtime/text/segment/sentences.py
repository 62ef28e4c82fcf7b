"""Finds where sentences end in a text that is still being written.

An end is one of the boundaries at which segments are cut, in the text as it is spoken. It is settled once
nothing that may yet be written could change how the text before it is read.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from ..languages import WRITING_SYSTEMS
from ..traced import TracedText
from .segments import Boundary, find_boundaries

UNITS = {"sentence": Boundary.SENTENCE, "clause": Boundary.CLAUSE}
# No rule looks further ahead than this many words or characters of Chinese.
SAFE_WORDS = 4
WORD = re.compile(r"[\u3040-\u9fff]|[^\s\u3040-\u9fff]+")
# Nearer the text's end, these are tried as what follows: "No." is read another way before each of them.
CONTINUATIONS = ("5 ", "and ", " Smith is ", " ")
NEXT_SENTENCE = " Then we go."
# Until its partner comes, such a mark leaves open whether what follows is text or markup.
PAIRED_MARKUP = re.compile(
    r"""
      ^```.*?^``` | `[^`]+` | (\*{1,3}|_{1,3}|~~)(?=\S).+?(?<=\S)\1 | <!--.*?--> | <[^<>]*>
    | \[[^\[\]]*\] (?:\([^()]*\)|(?=[^(])) | \$\$.*?\$\$ | \$(?![\s\d])[^$]*\$ | \\\(.*?\\\) | \\\[.*?\\\]
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
OPEN_MARKUP = re.compile(
    r"""
      (?<!`)`(?!`) | (?<![\w*])[*_]+(?=\S|\Z) | ~~ | <(?![\s\d=]) | \[ | \$(?![\s\d]) | \\[(\[]
    | ^[^\n|]*+ \| [^\n]*+ \n? [-|:\ ]*+ \Z     # a line that may prove to be a table's first
    """,
    re.VERBOSE | re.MULTILINE,
)
OPEN_FRONT_MATTER = re.compile(r"---\n[a-z_-]+:(?!.*\n---\n)", re.DOTALL)

Reader = Callable[[str], TracedText]


@dataclass(frozen=True)
class SentenceEnds:
    """Holds places in the typed text. `is_finished` says that what follows the last looks whole too."""

    ends: list[int]
    is_finished: bool


def find_ends(typed: str, read: Reader, unit: str, is_whole: bool, guesses_language: bool) -> SentenceEnds:
    """Returns the settled ends. `read` gives the spoken form of what has not been spoken of a typed text."""
    spoken = read(typed)
    found = _ends(spoken, UNITS[unit])
    if is_whole:
        return SentenceEnds(list(found), True)
    undecided = _first_undecided(typed)
    ends = [end for end in found if end <= undecided]
    if guesses_language:
        ends = [end for end in ends if not _hides_language(typed, end)]

    is_far = [len(WORD.findall(typed, end, end + 200)) > SAFE_WORDS for end in ends]
    if not all(is_far):
        others = [_ends(read(typed + continuation), UNITS[unit]) for continuation in CONTINUATIONS]
        agrees = [
            far or all(other.get(end) == found[end] for other in others)
            for end, far in zip(ends, is_far, strict=True)
        ]
        ends = ends[: [*agrees, False].index(False)]
    later_ends = _ends(read(typed + NEXT_SENTENCE), Boundary.SENTENCE)
    return SentenceEnds(ends, is_finished=any(end >= len(typed.rstrip()) for end in later_ends))


def _ends(spoken: TracedText, worst: Boundary) -> dict[int, str]:
    """Maps each end, as a place in the typed text, to the last of what is spoken before it."""
    return {
        spoken.origins[position]: spoken.text[max(0, position - 80) : position]
        for position, boundary in find_boundaries(spoken)
        if boundary <= worst
    }


def _first_undecided(typed: str) -> int:
    """Returns the place of the first markup that is still open. None but a comment outlasts its paragraph."""
    if OPEN_FRONT_MATTER.match(typed):
        return 0
    if (comment := typed.rfind("<!--")) > typed.rfind("-->"):
        return comment
    start = typed.rfind("\n\n") + 1
    paragraph = PAIRED_MARKUP.sub(lambda pair: "x" * len(pair[0]), typed[start:])
    mark = OPEN_MARKUP.search(paragraph)
    return start + mark.start() if mark else len(typed)


def _hides_language(typed: str, end: int) -> bool:
    """Says whether a number comes before the text has shown in which language to read it."""
    if any(letters.search(typed) for letters in WRITING_SYSTEMS.values()):
        return False
    return len(re.findall(r"[^\W\d_]+\W", typed[:400])) < 3 and re.search(r"\d", typed[:end]) is not None
