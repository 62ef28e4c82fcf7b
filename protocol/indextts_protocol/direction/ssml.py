"""Finds a text's SSML tags, and carries those that are open into the next piece of a text that is divided."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..text.markup import spliced
from ..text.silent import CODE_SPAN, FENCE, Element, find_elements, is_mentioned

EXPRESS_AS = "mstts:express-as"
DIRECTING = {"voice", "prosody", "emotion", EXPRESS_AS}
CARRIED = DIRECTING | {"s"}  # Without its opening tag, </s> would be read aloud.
STRUCTURE = CARRIED | {"speak"}
OTHERS = ("speak", "s", "emphasis", "audio", "lang", "bookmark", "lexicon", "phoneme", "say-as")
VENDORS = ("mstts", "amazon", "google")
# A writer who never closes a tag would make the list grow without end, so only the innermost are carried.
MOST_CARRIED, MOST_CARRIED_CHARACTERS = 8, 10_000
# Word processors turn straight quotes into curly ones.
VALUE = r"""(?: "[^"<]*+" | '[^'<]*+' | [“”„][^“”"<]*+[“”"] | [‘’][^‘’<]*+[‘’] | [^\s<>"']+? (?=\s|/?>) )"""
ATTRIBUTE = re.compile(rf"([\w:.-]++) \s*+=\s*+ ({VALUE})", re.VERBOSE)
TAG_OR_CODE = re.compile(
    rf"""
      {CODE_SPAN} | \\ [\\<`]
    | < (?P<closes>/)?
      (?P<name> voice | prosody | emotion | {"|".join(OTHERS)} | (?:{"|".join(VENDORS)}) : [a-z-]++ )
      (?P<attributes> (?: \s++ [\w:.-]++ \s*+=\s*+ {VALUE} ){{0,20}}+ ) \s*+ (?P<is_empty>/)? >
    """,
    re.VERBOSE | re.IGNORECASE,
)


class Tag(NamedTuple):
    """A tag and its place in the text. An empty element's both opens and closes."""

    name: str
    attributes: dict[str, str]
    start: int
    end: int
    opens: bool
    closes: bool


class TaggedText(NamedTuple):
    """A text and its tags. `heard` has spaces in place of its silent elements."""

    text: str
    heard: str
    tags: list[Tag]


def read_tags(text: str) -> TaggedText:
    """Leaves out the tags that are hidden, quoted as code or only talked about."""
    if "<" not in text:
        return TaggedText(text, text, [])
    elements, tags = list(find_elements(text)), []
    for found in TAG_OR_CODE.finditer(_blanked(text, elements)):
        if not found["name"]:
            continue
        attributes = {
            name.lower(): html.unescape(value[1:-1] if value[0] in "\"'“”„‘’" else value).strip()
            for name, value in ATTRIBUTE.findall(f"{found['attributes']} ")
        }
        name, opens = found["name"].lower(), not found["closes"]
        is_placeholder = opens and name == "emotion"  # A bare one is a word, as <name> is.
        if attributes or not (is_placeholder or is_mentioned(text, *found.span())):
            tags.append(Tag(name, attributes, *found.span(), opens, not opens or bool(found["is_empty"])))
    return TaggedText(text, _blanked(text, (each for each in elements if each.name != FENCE)), tags)


def find_tags(text: str) -> list[Tag]:
    return read_tags(text).tags


def without_direction(text: str) -> str:
    return _blanked(text, (tag for tag in find_tags(text) if tag.name in STRUCTURE))


def _blanked(text: str, parts: Iterable[Tag | Element]) -> str:
    return spliced(text, ((each.start, each.end, " " * (each.end - each.start)) for each in parts))


class OpenTags(list[Tag]):
    """The elements that are open, the outermost first. To close one is to close all inside it."""

    def __init__(self) -> None:
        self._counts = Counter[str]()

    def take(self, tag: Tag) -> bool:
        """Returns false for a closing tag that closes nothing."""
        if tag.opens and not tag.closes:
            self.append(tag)
            self._counts[tag.name] += 1
        elif not tag.opens:
            if not self._counts[tag.name]:
                return False
            while True:
                self._counts[name := self.pop().name] -= 1
                if name == tag.name:
                    break
        return True


def still_open(text: str) -> str:
    """Returns the tags that what follows `text` must start with, to be directed as it is in the whole."""
    opened = OpenTags()
    for tag in find_tags(text):
        if tag.name in CARRIED:
            opened.take(tag)
    counts, kept, room = Counter[str](), [], MOST_CARRIED_CHARACTERS
    for tag in reversed(opened):
        counts[tag.name] += 1
        if counts[tag.name] <= MOST_CARRIED and tag.end - tag.start <= room:
            kept.append(text[tag.start : tag.end])
            room -= len(kept[-1])
    return "".join(reversed(kept))


def reopened(pieces: Iterable[str]) -> Iterator[str]:
    """Yields each piece of a text after the tags that are open where it starts."""
    opening = ""
    for piece in pieces:
        yield opening + piece
        opening = still_open(opening + piece)
