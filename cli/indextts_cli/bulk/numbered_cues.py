"""Finds the cues of SRT and WebVTT, with their numbers and their lines in the file.

pysubs2 drops the numbers by which sheets name cues, and adds a damaged cue to the one before without a word.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ..console import warn
from ..errors import CommandError
from .rows import Problems

TIME = r"(?:(\d+):)?([0-5]?\d):([0-5]?\d)(?:[.,](\d{1,3}))?"
TIMES = re.compile(rf"{TIME}\s*-->\s*{TIME}(?:\s.*)?")
# A line like this was meant as a cue's times. If it is malformed, it is reported and not spoken.
MEANT_AS_TIMES = re.compile(
    r"""
    # Two times, whatever divides them.
    \d+ [:：] \d+ [:：.,] \d .* (?: [->–—→] | \s ) \s* \d+ [:：] \d+ [\d:：.,]*
    # Or one time and an arrow.
    | [\d:：.,\s-]* \d \s* --> .*
    """,
    re.VERBOSE,
)
VTT_BLOCK = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?:\s|$)")


class TextLine(NamedTuple):
    """A line of the file, stripped, and its number from 1."""

    number: int
    text: str


@dataclass
class Cue:
    """One subtitle. Its `name` is its number or identifier in the file, or else its position from 1."""

    name: str
    place: str
    start: float
    end: float
    lines: list[str]
    speakers: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return " ".join(" ".join(self.lines).split())


def find_cues(content: str, path: Path, problems: Problems) -> list[Cue]:
    """Finds cues by their times and not by the empty lines between them, which files often get wrong."""
    texts = [text.strip() for text in content.split("\n")]
    is_vtt = next(filter(None, texts), "").startswith("WEBVTT")
    lines = [TextLine(number, text) for number, text in enumerate(texts, 1)]
    if is_vtt:
        lines = list(_without_vtt_blocks(lines))
    time_indices = [
        index
        for index, line in enumerate(lines)
        if MEANT_AS_TIMES.fullmatch(line.text) or TIMES.fullmatch(line.text)
    ]
    if not time_indices:
        raise CommandError(f"{path} has no cues. One starts with its times: 00:00:01,000 --> 00:00:02,500")
    starts = [_start_of_cue(lines, index, is_vtt) for index in time_indices]
    stops = [*starts[1:], len(lines)]
    for line in lines[: starts[0]]:
        if line.text:
            problems.add(f"{path}, line {line.number}", "this text comes before the first cue")

    cues = []
    for position, (first, times, stop) in enumerate(zip(starts, time_indices, stops, strict=True), 1):
        name = lines[first].text if first < times else str(position)
        body = lines[times + 1 : stop]
        place = f"{path}, line {lines[times].number}"
        with problems.at(place):
            start, end = _times(lines[times].text)
            own = _first_paragraph(body, path) if is_vtt else body
            cues.append(Cue(name, place, start, end, [line.text for line in own if line.text]))
        for line in _stray_numbers(body):
            message = f"{line.text} looks like a cue's number, but no times follow it"
            problems.add(f"{path}, line {line.number}", message)
    return cues


def _without_vtt_blocks(lines: list[TextLine]) -> Iterator[TextLine]:
    """Drops WebVTT's header, notes, styles and regions. Each runs to an empty line or to a cue's times."""
    in_block = False
    previous = ""
    for line in lines:
        if not line.text or "-->" in line.text:
            in_block = False
        elif not previous and VTT_BLOCK.match(line.text):
            in_block = True
        if not in_block:
            yield line
        previous = line.text


def _start_of_cue(lines: list[TextLine], times: int, is_vtt: bool) -> int:
    """Returns the index of the number or identifier before the times at this index, or else `times`."""
    earlier = (index for index in range(times - 1, -1, -1) if lines[index].text)
    nearest = next(earlier, None)
    if nearest is None:
        return times
    text = lines[nearest].text
    follows_a_gap = nearest == 0 or not lines[nearest - 1].text
    if nearest == times - 1:
        is_name = text.isdecimal() or (is_vtt and follows_a_gap and "-->" not in text)
    else:
        # In a double-spaced file the number stands apart. But a cue's only text may be a number too.
        before = next(earlier, None)
        follows_times = before is not None and "-->" in lines[before].text
        is_name = text.isdecimal() and follows_a_gap and not follows_times
    return nearest if is_name else times


def _first_paragraph(body: list[TextLine], path: Path) -> list[TextLine]:
    """Cuts a WebVTT cue at its first empty line, after which players show nothing."""
    paragraphs = [list(lines) for has_text, lines in groupby(body, lambda line: bool(line.text)) if has_text]
    for stray in paragraphs[1:]:
        warn(f"{path}, line {stray[0].number}: this text belongs to no cue, and is left out")
    return paragraphs[0] if paragraphs else []


def _stray_numbers(body: list[TextLine]) -> Iterator[TextLine]:
    """Yields each number that follows a cue's text and an empty line, as it is a cue that lost its times."""
    has_text = False
    previous = ""
    for line in body:
        if has_text and not previous and line.text.isdecimal():
            yield line
        has_text = has_text or bool(line.text)
        previous = line.text


def _times(line: str) -> tuple[float, float]:
    if not (match := TIMES.fullmatch(line)):
        raise CommandError(f"the times must be like 00:00:01,000 --> 00:00:02,500, not {line!r}")
    return _seconds(*match.groups("")[:4]), _seconds(*match.groups("")[4:])


def timecode(text: str) -> float:
    if not (match := re.fullmatch(TIME, text)):
        raise CommandError(f"a timecode must be like 10:00:00 or 00:59:58.500, not {text!r}")
    return _seconds(*match.groups(""))


def _seconds(hours: str, minutes: str, seconds: str, fraction: str) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction}0")
