"""Divides a directed text into turns. Each has one voice, emotion, rate and volume, and is read by itself."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

from ..text.markup import has_words, spliced
from ..text.sentences import OWN_COMMAS, OWN_ENDS, ends_sentence
from ..text.silent import without_silent
from ..voices import folded_name
from .elements import Direction, directed
from .ssml import DIRECTING, STRUCTURE, OpenTags, Tag, TaggedText, read_tags

ANY_TAG = re.compile(r"<[/?!]?[a-zA-Z][^<>|]*+>")
LINK = re.compile(r"\[[^\[\]]*+\]\([^()]*+\)")
# These marks stand outside an element, but belong to the words inside it.
CLOSING_MARKS = re.compile(
    rf"""\A(?:['’]s\b|[.,!?;:…。，、！？；：{OWN_COMMAS}{OWN_ENDS}”’」』)）%％]|["'*_](?!\w))*+"""
)
OPENING_MARKS = re.compile(r"""(?:[“‘(（「『¿¡$€£¥]|(?<!\S)["'*_]+)+\Z""")


@dataclass(frozen=True)
class Turn:
    """A text's turns join up to it. `text` is without direction, and `origins` has its characters' places."""

    start: int
    end: int
    text: str
    origins: list[int]
    direction: Direction
    continues: bool  # The speaker of the turn before goes on, within a sentence.


class _Scope(NamedTuple):
    """What holds inside an element. Each <voice> is a turn of its own, so its tag's place is kept too."""

    direction: Direction = Direction()
    voice_tag: int = -1


class _Stretch(NamedTuple):
    """The text between two tags. `lead` is where the opening tags just before it start, if there are any."""

    lead: int | None
    start: int
    end: int
    scope: _Scope


def find_turns(text: str, warnings: list[str] | None = None) -> list[Turn]:
    """Returns no turn for a text without direction."""
    return turns_of(read_tags(text), [] if warnings is None else warnings)


def turns_of(tagged: TaggedText, warnings: list[str]) -> list[Turn]:
    text, heard = tagged.text, tagged.heard
    tags = [tag for tag in tagged.tags if tag.name in STRUCTURE]
    if not any(tag.name in DIRECTING for tag in tags):
        return []
    stretches = _stretches(heard, _outside_links(heard, tags, warnings), warnings)
    spoken = (each for each in stretches if _has_own_words(heard, each))
    firsts = [next(alike) for _, alike in groupby(spoken, lambda each: each.scope)]
    scopes = [each.scope for each in firsts] or [_Scope()]
    starts = [0, *(_turn_start(text, each) for each in firsts[1:])]
    plain, origins = _without(text, tags)

    turns: list[Turn] = []
    for number, (start, end) in enumerate(pairwise([*starts, len(text)])):
        own = slice(bisect_right(origins, start - 1), bisect_right(origins, end - 1))
        scope = scopes[number]
        continues = bool(turns) and scopes[number - 1].voice_tag == scope.voice_tag
        continues = continues and not ends_sentence(turns[-1].text + _leading_space(plain[own]))
        turns.append(Turn(start, end, plain[own], origins[own], scope.direction, continues))
    return turns


def voices_named(text: str) -> set[str]:
    """Returns the folded names of the voices that a text's direction has speak."""
    return {folded_name(turn.direction.voice) for turn in find_turns(text) if turn.direction.voice}


def has_speech(text: str) -> bool:
    """Tells whether a text has words outside its tags."""
    return has_words(ANY_TAG.sub("", without_silent(text)))


def is_same_voice(one: str | None, other: str | None) -> bool:
    return folded_name(one or "") == folded_name(other or "")


def _outside_links(heard: str, tags: list[Tag], warnings: list[str]) -> Iterator[Tag]:
    """Cut in two, a link would have its target read aloud."""
    edges = [edge for link in LINK.finditer(heard) for edge in link.span()]
    for tag in tags:
        if bisect_right(edges, tag.start) % 2 == 0:
            yield tag
        elif tag.opens and tag.name in DIRECTING:
            warnings.append(f"<{tag.name}> is not used inside a link")


def _stretches(heard: str, tags: Iterator[Tag], warnings: list[str]) -> Iterator[_Stretch]:
    opened = OpenTags()
    inside: dict[int, _Scope] = {}  # Each element's scope is kept by the place of its opening tag.
    lead, start, scope = None, 0, _Scope()
    for tag in tags:
        yield _Stretch(lead, start, tag.start, scope)
        if not tag.opens:
            lead = None
        elif lead is None or heard[start : tag.start].strip():
            lead = tag.start
        start = tag.end
        if tag.opens:
            inside[tag.start] = _scope_inside(tag, scope, warnings)
        if not opened.take(tag) and tag.name in DIRECTING:
            warnings.append(f"</{tag.name}> closes nothing")
        scope = inside[opened[-1].start] if opened else _Scope()
    yield _Stretch(lead, start, len(heard), scope)


def _scope_inside(tag: Tag, outer: _Scope, warnings: list[str]) -> _Scope:
    if tag.name not in DIRECTING:
        return outer
    if tag.closes:
        warnings.append(f"<{tag.name}/> is not used: put the words inside it")
        return outer
    names_a_voice = tag.name == "voice" and tag.attributes.get("name")
    return _Scope(directed(outer.direction, tag, warnings), tag.start if names_a_voice else outer.voice_tag)


def _has_own_words(heard: str, stretch: _Stretch) -> bool:
    text = heard[stretch.start : stretch.end]
    return has_words(ANY_TAG.sub("", CLOSING_MARKS.sub("", text) if stretch.lead is None else text))


def _turn_start(text: str, first: _Stretch) -> int:
    if first.lead is None:  # It follows a closing tag.
        near = text[first.start : first.start + 200]
        return first.start + len(near) - len(CLOSING_MARKS.sub("", near).lstrip())
    opening = OPENING_MARKS.search(text, max(0, first.lead - 8), first.lead)
    return opening.start() if opening else first.lead


def _leading_space(text: str) -> str:
    return text[: len(text) - len(text.lstrip())]


def _without(text: str, tags: list[Tag]) -> tuple[str, list[int]]:
    """Returns the text without these tags, and each character's place. A sentence's tag leaves a gap."""
    edits = [(tag.start, tag.end, "\n\n" if tag.name == "s" else "") for tag in tags]
    origins: list[int] = []
    done = 0
    for start, end, gap in edits:
        origins += [*range(done, start), *[start] * len(gap)]
        done = end
    return spliced(text, edits), [*origins, *range(done, len(text))]
