"""Finds where sentences end in a text that is still being written.

An end is one of the boundaries at which segments are cut, in the text as it is spoken. It is settled once
nothing that may yet be written could change how the text before it is read.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from indextts_protocol.text.markup import UNFINISHED
from indextts_protocol.text.silent import FENCE, find_elements

from ..lexicon import abbreviations
from ..markup.document import Document
from ..traced import TracedText
from ..writing import SIGNS
from .segments import Boundary, find_boundaries

UNITS = {"sentence": Boundary.SENTENCE, "clause": Boundary.CLAUSE}
# No rule looks further ahead than this many words or characters of Chinese.
SAFE_WORDS = 4
WORD = re.compile(r"[\u3040-\u9fff]|[^\s\u3040-\u9fff]+")
# Nearer the text's end, these are tried as what follows: "No." is read another way before each of them.
CONTINUATIONS = ("5 ", "and ", " Smith is ", " ")
PLAIN_BEFORE = re.compile(
    r"""
    (?: (?: \A (?:[A-Za-z',]+[ ]){0,3} | [ ] (?:[A-Za-z',]+[ ]){3} )
        ([A-Za-z][a-z]+) [.!?,] [ ]
      | [\u4e00-\u9fff]{4} [。！？，]
    ) \Z
    """,
    re.VERBOSE,
)
PLAIN_AFTER = re.compile(r"[A-Za-z][A-Za-z' ]*|[\u4e00-\u9fff]+")
NOT_LATIN = re.compile(r"[^\W\0-\u03ff\u1e00-\u1eff]")  # A lone Greek letter is mostly a symbol.
NEXT_SENTENCE = " Then we go."
# Until its partner comes, such a mark leaves open whether what follows is text or markup.
PAIRED_MARKUP = re.compile(
    r"""
      `[^`]++` | (\*{1,3}|_{1,3}|~~)(?=\S).{1,1000}?(?<=\S)\1 | <[^<>]*+>
    | \[[^\[\]]*+\] (?: \( (?: [^()] | \([^()]*+\) )*+ \) | (?=[^(]) )
    | \$\$[^$]*+\$\$ | \$(?![\s\d])[^$]*+\$
    | \\\( (?: (?!\\[()]) . )*+ \\\) | \\\[ (?: (?!\\[\[\]]) . )*+ \\\]
    | \\begin\{ (?: (?!\\begin\{|\\end\{) . )*+ \\end\{ [a-z*]*+ \}
    | \\(?!begin) [a-z]++ (?: \{ (?: [^{}] | \{[^{}]*+\} )*+ \} )++ (?=[^{])
    """,
    re.VERBOSE | re.DOTALL,
)
OPEN_MARKUP = re.compile(
    r"""
      (?<!`)`(?!`) | (?<![\w*])[*_]+(?=\S|\Z) | ~~ | <(?![\s\d=]) | \[ | \$(?![\s\d]) | \\[(\[]
    | \\[a-z]*+ (?: \{ | \Z )
    | ^[^\n|]*+ \| [^\n]*+ (?: \n? [-|:\ ]*+ \Z     # a line that may prove to be a table's first,
                            | \n [-|:\ ]++ \n )     # or that is
    """,
    re.VERBOSE | re.MULTILINE,
)
# Until its clause ends, an equals sign may yet come and make this dash a minus.
OPEN_DASH = re.compile(r"[ ][-–][ ] (?: [^.,;:!?\n，。] | [.,]\d ){0,80}+ \Z", re.VERBOSE)
OPEN_FRONT_MATTER = re.compile(r"---\n[a-z_-]+:(?!.*\n---\n)", re.DOTALL)
# Whether [text][label] is a link depends on a definition, which may stand anywhere in the text.
REFERENCE = re.compile(
    r"(?<![\w\]])\[[^\[\]]++\]\[(?![\d^])|^ *+\[[^\[\]^]++\]: *+<?(?:[a-z]+:|www|[./#])", re.MULTILINE
)


@dataclass(frozen=True)
class Spoken:
    """One reading of a typed text. `visible` is the plain text with that of its neighbours."""

    document: Document
    text: TracedText
    visible: str


def find_ends(
    whole: Spoken, read: Callable[[str], TracedText], unit: str, is_whole: bool, guesses_language: bool
) -> list[int]:
    """Returns the settled ends, as places in the typed text. `read` gives another text's spoken form."""
    found = _ends(whole.text, UNITS[unit])
    if is_whole:
        return list(found)
    typed, source = whole.document.typed, whole.document.source
    undecided = min(_first_undecided(source, len(typed)), whole.document.first_unclosed)
    if guesses_language and _hides_language(whole.visible) and (digit := re.search(r"\d", source.text)):
        undecided = min(undecided, source.origins[digit.start()])
    ends = [end for end in found if end <= undecided]

    is_sure = [
        len(WORD.findall(whole.document.text.between(end, len(typed), 200).text)) > SAFE_WORDS
        or _is_plain_end(typed, end)
        for end in ends
    ]
    if all(is_sure):
        return ends
    others = [_ends(read(typed + continuation), UNITS[unit]) for continuation in CONTINUATIONS]
    agrees = [
        sure or all(other.get(end) == found[end] for other in others)
        for end, sure in zip(ends, is_sure, strict=True)
    ]
    return ends[: [*agrees, False].index(False)]


def looks_finished(typed: str, read: Callable[[str], TracedText]) -> bool:
    """Tells whether a text ends as a sentence does, and not in the middle of markup that hides words."""
    if re.fullmatch(rf"[^\W_]|[{SIGNS}]", typed.rstrip(" ")[-1:]):
        return False
    if UNFINISHED.search(typed) or any(each.is_open and each.name == FENCE for each in find_elements(typed)):
        return False
    return any(end >= len(typed.rstrip()) for end in _ends(read(typed + NEXT_SENTENCE), Boundary.SENTENCE))


def _is_plain_end(typed: str, end: int) -> bool:
    """Tells whether only ordinary words stand around an end, so that no rule could read them another way."""
    before = PLAIN_BEFORE.search(typed, max(0, end - 200), end)
    return bool(
        before and PLAIN_AFTER.fullmatch(typed, end) and (before[1] or "").lower() not in abbreviations()
    )


def _ends(spoken: TracedText, worst: Boundary) -> dict[int, str]:
    """Maps each end, as a place in the typed text, to the last of what is spoken before it."""
    return {
        spoken.origins[position]: spoken.text[max(0, position - 80) : position]
        for position, boundary in find_boundaries(spoken)
        if boundary <= worst
    }


def _first_undecided(source: TracedText, end: int) -> int:
    """Returns the typed place of the first markup that is still open, or else `end`."""
    text = source.text
    if OPEN_FRONT_MATTER.match(text):
        return 0
    places, start = [], text.rfind("\n\n") + 1  # Most markup ends with its paragraph.
    for fence in find_elements(text):
        start = max(start, fence.end)
        places += [fence.start] if fence.is_open else []
    paragraph = PAIRED_MARKUP.sub(lambda pair: "x" * len(pair[0]), text[start:])
    if mark := OPEN_MARKUP.search(paragraph):
        places.append(start + mark.start())
    if dash := OPEN_DASH.search(text):
        places.append(dash.start())
    if reference := REFERENCE.search(text):
        places.append(reference.start())
    return source.origins[min(places)] if places else end


def _hides_language(visible: str) -> bool:
    """Says whether the text has not yet shown in which language to read a number."""
    if NOT_LATIN.search(visible):
        return False
    return len(re.findall(r"[^\W\d_]+\W", visible.strip()[:400])) < 3
