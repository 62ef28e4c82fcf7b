"""Finds the elements whose content is neither spoken nor shown, such as comments and a model's reasoning.

They are found before any other markup, so nothing inside one can change where it ends. Only code can quote
one. The server removes them, and the gateway follows them through a reply that is still being written.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from .markup import spliced

SILENT = {"think", "thinking", "thought", "reasoning", "head", "script", "style", "template", "noscript"}
SILENT |= {"svg", "desc", "rp", "rt"}
COMMENT, FENCE = "comment", "fence"
ATTRIBUTE = (
    r"""(?: \s++ (?: [\w:.-]++ \s*+=\s*+ (?: "[^"]*+" | '[^']*+' | [^\s<>"']++ ) | async | defer ) )"""
)
CODE_SPAN = r"(?<!`) (?P<ticks> `{1,4}+ ) (?!`) (?: (?!\n\n) (?s:.) ){1,1000}? (?<!`) (?P=ticks) (?!`)"
OPENING = re.compile(
    rf"""
      (?: ^ [ \t>]{{0,40}}+ (?: [-*+][ ] | \d{{1,3}}[.)][ ] )? | (?<=>) )
      (?P<fence> `{{3,}}+ (?=[^`\n]*+$) | ~{{3,}}+ )
    | {CODE_SPAN}
    | \\ [\\<`]
    | (?P<comment> <!-- ) (?!-?>)
    | < (?P<name> {"|".join(sorted(SILENT))} ) {ATTRIBUTE}{{0,40}}+ \s*+ /?>
    | < (?P<hidden> div|span|p|section|aside|ul|ol|li|table|tr|td|a ) {ATTRIBUTE}{{0,40}}?
      \s++ (?: hidden (?:="[a-z]*")? | style="[^"]{{0,200}}?display:[ ]?none[^"]*+" )
      {ATTRIBUTE}{{0,40}}+ \s*+ >
    """,
    re.VERBOSE | re.MULTILINE | re.IGNORECASE,
)
# HTML lets these elements end where another begins or ends.
IMPLIED_ENDS = {"head": "<body", "rp": "<rt|</ruby", "rt": "<rp|</ruby"}
STARTS_A_SENTENCE = re.compile(r"""(?:\A|[\n>.!?…。！？])["'”’」)）*_\s]*\Z""")
CALLED_A_TAG = re.compile(r" (?:tags?|elements?)\b| ?(?:标签|标记|元素)")
AFTER_THE_WORD_TAG = re.compile(r"(?:\btag|\belement|标签) ?\Z")


class Element(NamedTuple):
    """A silent element or a fenced block of code, by its places in a text.

    One that `is_open` could be made longer by more text. Until then it ends at `end`, which is `start` if
    its opening tag stands inside a sentence, and so may only be a word of it.
    """

    name: str
    start: int
    content: range
    end: int
    is_open: bool


def find_elements(text: str) -> Iterator[Element]:
    position, never_closed = 0, set()
    while opening := OPENING.search(text, position):
        start, position = opening.span()
        name = (opening["name"] or opening["hidden"] or "").lower() or (opening["comment"] and COMMENT)
        if fence := opening["fence"]:
            closing = _fence_closing(fence[0], len(fence)).search(text, position)
            content_end, end = closing.span() if closing else (len(text), len(text))
            element = Element(FENCE, opening.start("fence"), range(position, content_end), end, not closing)
        elif not name or (name != COMMENT and is_mentioned(text, start, position)):
            continue
        elif name not in never_closed and (closed := _closed(text, name, opening)):
            element = closed
        else:
            never_closed.add(name)
            end = len(text) if _starts_a_sentence(text, start) else start
            element = Element(name, start, range(position, len(text)), end, True)
        yield element
        position = max(position, element.end)


def silent_elements(text: str) -> list[Element]:
    return [each for each in find_elements(text) if each.name != FENCE] if "<" in text else []


def without_silent(text: str) -> str:
    return spliced(text, ((each.start, each.end, gap_for(each)) for each in silent_elements(text)))


def before_open_element(text: str) -> str:
    """Returns the text up to a silent element that is still open."""
    return text[: min((each.start for each in silent_elements(text) if each.is_open), default=len(text))]


def gap_for(element: Element) -> str:
    """Returns what takes an element's place. A comment or a ruby text may stand inside a word."""
    return "" if element.name in (COMMENT, "rp", "rt") or element.end == element.start else " "


def is_mentioned(text: str, start: int, end: int) -> bool:
    """Tells whether the tag at this place is only talked about, as in "the <style> element"."""
    if CALLED_A_TAG.match(text, end):
        return True
    return (
        bool(AFTER_THE_WORD_TAG.search(text[max(0, start - 9) : start])) and not text[end : end + 1].isalnum()
    )


def _starts_a_sentence(text: str, start: int) -> bool:
    return bool(STARTS_A_SENTENCE.search(text[max(0, start - 40) : start]))


def _closed(text: str, name: str, opening: re.Match[str]) -> Element | None:
    """Returns the element up to its closing tag. With too few of those, it is open, and ends at the last."""
    element, depth = None, 1
    if opening[0].endswith("/>"):
        return Element(name, opening.start(), range(opening.end(), opening.end()), opening.end(), False)
    for tag in tags_of(name).finditer(text, opening.end()):
        if tag.lastgroup == "opens":
            depth += not is_mentioned(text, *tag.span())
            continue
        depth -= 1
        element = Element(name, opening.start(), range(opening.end(), tag.start()), tag.end(), depth > 0)
        if not depth:
            break
    return element


@lru_cache
def tags_of(name: str) -> re.Pattern[str]:
    """Returns a pattern for the tags that open and close elements of this name."""
    if name == COMMENT:
        return re.compile("-->")
    implied = f"|(?={IMPLIED_ENDS[name]})" if name in IMPLIED_ENDS else ""
    return re.compile(rf"(?P<opens><{name}(?:\s[^<>]*+)?(?<!/)>)|</{name}\s*+>{implied}", re.IGNORECASE)


@lru_cache
def _fence_closing(mark: str, length: int) -> re.Pattern[str]:
    return re.compile(rf"^[ \t>]*+{mark}{{{length},}}+[ \t\r]*+$", re.MULTILINE)
