"""Gives a document's prose its typed spelling again, for subtitles and transcripts."""

import re
from collections.abc import Mapping
from itertools import groupby

from indextts_protocol.text.markup import ANNOTATION

from ..traced import TracedText, rules
from .loose_marks import BULLET, CHECK_BOX, RULE, STRAY_MARK, VENDOR_TAG

TABLE_ROW = re.compile(r"(?m)^ *+\|.*")
# The parser needed these gone, but an emoji or a Persian word is drawn wrongly without them.
JOINERS = re.compile("[\u200c\u200d\ufe0f]{0,2}")


def _one_gap(gap: re.Match[str]) -> str:
    return "\n" * min(2, gap[0].count("\n")) or " "


LAYOUT = rules(VENDOR_TAG, RULE, BULLET, CHECK_BOX, STRAY_MARK)
TIDYING = rules(
    (r"(?<![\w)*])\*++(?=\S)|(?<=[^\s*])\*++(?![\w(])", ""),  # emphasis that has lost its partner
    ("[\ud800-\udfff]+", ""),
    (r"\A\s+", ""),
    (r"\s{2,}", _one_gap),
)


def shown_text(prose: TracedText, typed: str, spellings: Mapping[int, TracedText]) -> TracedText:
    """Returns the visible prose. `spellings` has the typed form of each expression that markup replaced."""
    text = prose.apply(LAYOUT)
    text = TracedText(TABLE_ROW.sub(lambda row: row[0].replace("|", " "), text.text), text.origins)
    parts: list[TracedText] = []
    start = 0
    for origin, group in groupby(text.origins):
        end = start + len(list(group))
        characters, start = text.text[start:end], end
        if origin in spellings:
            parts.append(spellings[origin])
            characters = "\n\n" if "\n" in characters else " " if characters.endswith("  ") else ""
        else:
            characters = _as_typed(characters, typed, origin)
        parts.append(TracedText(characters, [origin] * len(characters)))
    # What follows a spelling must not come from an earlier place than that does.
    return without_readings(TracedText.join(parts).in_order()).apply(TIDYING)


def without_readings(text: TracedText) -> TracedText:
    """Leaves only the word of each `<word|reading>`."""
    parts, done = [], 0
    for annotation in ANNOTATION.finditer(text.text):
        parts += [text[done : annotation.start()], text[slice(*annotation.span(1))]]
        done = annotation.end()
    return TracedText.join([*parts, text[done:]])


def _as_typed(characters: str, typed: str, origin: int) -> str:
    """Undoes what was changed only for the voice, in the characters that come from one place."""
    if characters[0] in "［］" and typed[origin] in "[]":  # This is an index in code.
        return typed[origin] + characters[1:]
    if characters[1:2] == "," and typed[origin].isdigit():  # This ends a list item's number.
        return characters.replace(",", ".")
    joiners = JOINERS.match(typed, origin + 1)
    return characters[0] + (joiners[0] if joiners and not characters.isascii() else "") + characters[1:]
