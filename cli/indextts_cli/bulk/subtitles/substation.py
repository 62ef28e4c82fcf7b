"""Reads the dialogue of SubStation Alpha, ASS and SSA, by the columns that the file names."""

import re
from pathlib import Path

from ...errors import CommandError
from ..rows import Problems
from .cue import STYLE_CHANGE, Cue, seconds

USUAL_COLUMNS = ["layer", "start", "end", "style", "name", "marginl", "marginr", "marginv", "effect", "text"]
TIME = re.compile(r"(-?)(\d+):(\d\d?):(\d\d?)(?:[.:](\d+))?")
BRACES = re.compile(r"(?<!\\)(\{[^{}]*\})")  # They hold overrides or a comment, and neither is shown.
DRAWING_SCALE = re.compile(r"\\p(\d+)")
ESCAPES = {"\\N": "\n", "\\n": "\n", "\\h": " ", "\\{": "{", "\\}": "}"}


def read_substation(content: str, path: Path, problems: Problems) -> list[Cue]:
    columns = USUAL_COLUMNS
    cues: dict[tuple[float, float, str], Cue] = {}
    for number, line in enumerate(content.split("\n"), 1):
        kind, _, values = line.strip().partition(":")
        if kind.lower() == "format":
            named = [name.strip().replace("actor", "name") for name in values.lower().split(",")]
            columns = named if "start" in named else columns  # The styles have such a line too.
        elif kind.lower() == "dialogue":
            with problems.at(place := f"{path}, line {number}"):
                cue = _cue(str(len(cues) + 1), place, values, columns)
                words = " ".join(cue.text.replace(STYLE_CHANGE, "").split())
                # An effect draws the same words in several layers. Those and the drawings get no number.
                if words or not DRAWING_SCALE.search(values):
                    first = cues.setdefault((cue.start, cue.end, words), cue)
                    if first.style != cue.style:
                        first.other_styles.append(cue.style)
    return list(cues.values())


def _cue(name: str, place: str, values: str, columns: list[str]) -> Cue:
    event = dict(zip(columns, map(str.strip, values.split(",", len(columns) - 1)), strict=False))
    if not {"start", "end", "text"} <= set(event):
        raise CommandError(
            f"an event needs a start, an end and a text, among the columns {', '.join(columns)}"
        )
    start, end = _time(event["start"]), _time(event["end"])
    speakers = [event["name"]] if event.get("name") else []
    return Cue(name, place, start, end, [_shown(event["text"])], speakers, event.get("style", "").lstrip("*"))


def _time(text: str) -> float:
    if not (match := TIME.fullmatch(text)):
        raise CommandError(f"a time must be like 0:00:01.50, not {text!r}")
    return 0 if match[1] else seconds(*match.groups("")[1:])  # A player shows it from the start.


def _shown(text: str) -> str:
    """Leaves out what is in braces, and the outlines of drawings."""
    parts, is_drawing = [], False
    for index, part in enumerate(BRACES.split(text)):
        if index % 2:
            is_drawing = int(scales[-1]) > 0 if (scales := DRAWING_SCALE.findall(part)) else is_drawing
        elif not is_drawing:
            parts.append(re.sub(r"\\.", lambda escape: ESCAPES.get(escape[0], escape[0]), part))
    return STYLE_CHANGE.join(parts)
