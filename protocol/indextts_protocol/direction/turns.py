"""Divides a directed text into turns. Each has one voice, emotion, rate and volume, and is read by itself."""

import re
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any, NamedTuple

from ..markup import has_words
from ..silent import silent_elements, without_silent
from ..table import TABLE
from ..voices import folded_name
from .elements import Direction, directed
from .ssml import DIRECTING, STRUCTURE, OpenTags, Tag, blanked, find_tags

SPEAKER_EXTRA_MS = 200
ANY_TAG = re.compile(r"<[/?!]?[a-zA-Z][^<>|]*+>")
LINK = re.compile(r"\[[^\[\]]*+\]\([^()]*+\)")
# These marks stand outside an element, but belong to the words inside it.
CLOSING_MARKS = re.compile(r"""\A(?:['’]s\b|[.,!?;:…。，、！？；：،؟”’」』)）%％]|["'*_](?!\w))*+""")
OPENING_MARKS = re.compile(r"""(?:[“‘(（「『¿¡$€£¥]|(?<!\S)["'*_]+)+\Z""")
SENTENCE_END = re.compile(r"""(?:[.!?…。！？؟।]["'”’」』)）*_]*+\s*+|\n\s*\n\s*+|</p>\s*+)\Z""")


@dataclass(frozen=True)
class Turn:
    """A text's turns join up to it. `text` is without direction, and `origins` has its characters' places."""

    start: int
    end: int
    text: str
    origins: list[int]
    direction: Direction
    continues: bool  # The speaker of the turn before goes on, within a sentence.


class _Stretch(NamedTuple):
    """The words between two tags. `lead` is where the opening tags just before them start."""

    lead: int
    start: int
    direction: Direction
    voice_tag: int  # Each <voice> is a turn of its own, so this is the place of the one that they are in.


def find_turns(text: str, warnings: list[str] | None = None) -> list[Turn]:
    """Returns no turn for a text without direction."""
    warnings = [] if warnings is None else warnings
    tags = [tag for tag in find_tags(text) if tag.name in STRUCTURE]
    if not any(tag.name in DIRECTING for tag in tags):
        return []
    stretches, removed = _follow(text, tags, warnings)
    firsts = [next(alike) for _, alike in groupby(stretches, lambda each: (each.direction, each.voice_tag))]
    firsts = firsts or [_Stretch(0, 0, Direction(), -1)]
    starts = [0, *(_turn_start(text, each) for each in firsts[1:])]
    plain, origins = _without(text, removed)

    turns: list[Turn] = []
    for number, (start, end) in enumerate(pairwise([*starts, len(text)])):
        own = slice(bisect_right(origins, start - 1), bisect_right(origins, end - 1))
        first = firsts[number]
        continues = bool(turns) and firsts[number - 1].voice_tag == first.voice_tag
        continues = continues and not ends_sentence(turns[-1].text + _leading_space(plain[own]))
        turns.append(Turn(start, end, plain[own], origins[own], first.direction, continues))
    return turns


def voices_named(text: str) -> set[str]:
    """Returns the folded names of the voices that a text's direction has speak."""
    return {folded_name(turn.direction.voice) for turn in find_turns(text) if turn.direction.voice}


def has_speech(text: str) -> bool:
    """Tells whether a text has words outside its tags."""
    return has_words(ANY_TAG.sub("", without_silent(text)))


def ends_sentence(text: str) -> bool:
    return bool(SENTENCE_END.search(text[-200:]))


def is_same_voice(one: str | None, other: str | None) -> bool:
    return folded_name(one or "") == folded_name(other or "")


def gap_ms(controls: Mapping[str, Any], changes_speaker: bool) -> int:
    """Returns the silence between two segments. Unless it was chosen, it keeps within `max_pause_ms`."""
    usual: int = TABLE["interval_silence"].default
    if changes_speaker and controls.get("speaker_silence") is not None:
        return int(controls["speaker_silence"])
    interval = usual if controls.get("interval_silence") is None else int(controls["interval_silence"])
    gap = interval + SPEAKER_EXTRA_MS * changes_speaker
    if interval == usual and controls.get("max_pause_ms"):
        return min(gap, int(controls["max_pause_ms"]) // 2)
    return gap


def _follow(text: str, tags: list[Tag], warnings: list[str]) -> tuple[list[_Stretch], list[Tag]]:
    """Returns the stretches that have words, and the tags that are not to be read."""
    heard = blanked(text, ((each.start, each.end) for each in silent_elements(text)))
    links = [edge for link in LINK.finditer(heard) for edge in link.span()]
    opened, states = OpenTags(), [(Direction(), -1)]
    stretches, removed = [], []
    lead = start = 0
    for tag in [*tags, None]:
        if tag and bisect_right(links, tag.start) % 2:  # Cut in two, a link would have its target read aloud.
            warnings += [f"<{tag.name}> is not used inside a link"] * (tag.opens and tag.name in DIRECTING)
            removed.append(tag)
            continue
        between = heard[start : tag.start if tag else len(text)]
        own = CLOSING_MARKS.sub("", between) if lead == start else between
        if has_words(ANY_TAG.sub("", own)):
            stretches.append(_Stretch(lead, start, *states[-1]))
        if not tag:
            break
        lead = tag.end if not tag.opens else tag.start if between.strip() or lead == start else lead
        start = tag.end
        removed.append(tag)
        if not opened.take(tag) and tag.name in DIRECTING:
            warnings.append(f"</{tag.name}> closes nothing")
        direction, voice_tag = states[-1]
        if not tag.opens:
            del states[len(opened) + 1 :]
        elif tag.closes:
            warnings += [f"<{tag.name}/> is not used: put the words inside it"] * (tag.name in DIRECTING)
        elif tag.name in DIRECTING:
            inner = directed(direction, tag, warnings)
            states.append(
                (inner, tag.start if tag.name == "voice" and tag.attributes.get("name") else voice_tag)
            )
        else:
            states.append(states[-1])
    return stretches, removed


def _turn_start(text: str, first: _Stretch) -> int:
    if first.lead == first.start:  # It follows a closing tag.
        near = text[first.start : first.start + 200]
        return first.start + len(near) - len(CLOSING_MARKS.sub("", near).lstrip())
    opening = OPENING_MARKS.search(text, max(0, first.lead - 8), first.lead)
    return opening.start() if opening else first.lead


def _leading_space(text: str) -> str:
    return text[: len(text) - len(text.lstrip())]


def _without(text: str, tags: list[Tag]) -> tuple[str, list[int]]:
    """Returns the text without these tags, and each character's place. A sentence's tag leaves a gap."""
    parts: list[str] = []
    origins: list[int] = []
    done = 0
    for tag in tags:
        gap = "\n\n" * (tag.name == "s")
        parts += [text[done : tag.start], gap]
        origins += [*range(done, tag.start), *[tag.start] * len(gap)]
        done = tag.end
    return "".join([*parts, text[done:]]), [*origins, *range(done, len(text))]
