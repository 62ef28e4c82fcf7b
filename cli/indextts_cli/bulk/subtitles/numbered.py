"""Finds the cues of SRT, WebVTT and SBV, with their numbers and their lines in the file.

Libraries drop the numbers by which sheets name cues, and pass over a damaged cue without a word.
"""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from ...console import warn
from ...errors import CommandError
from ..rows import Problems
from .cue import TIME, Cue, seconds

EXAMPLE = "00:00:01,000 --> 00:00:02,500"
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
VTT_BLOCK = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION|Region:)(?:\s|$)")
SBV_TIMES = re.compile(r"^[^\S\n]*(\d+:\d+:[\w.]+), ?(\d+:\d+:[\w.]+)[^\S\n]*$", re.MULTILINE)


class TextLine(NamedTuple):
    """A line of the file, stripped, and its number from 1."""

    number: int
    text: str


def read_sbv(content: str, path: Path, problems: Problems) -> list[Cue]:
    """YouTube's SBV is SRT with no numbers, and with a comma for the arrow."""
    content = SBV_TIMES.sub(r"\1 --> \2", content).replace("[br]", "<br>")
    lines = [TextLine(number, text.strip()) for number, text in enumerate(content.split("\n"), 1)]
    for before, paragraph in pairwise(_paragraphs(lines)):
        if "-->" not in paragraph[0].text and "-->" not in before[-1].text:
            problems.add(f"{path}, line {paragraph[0].number}", "this text has no times")
    return read_numbered(content, path, problems)


def read_numbered(content: str, path: Path, problems: Problems) -> list[Cue]:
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
        if is_vtt and not any(line.text for line in lines):
            return []
        raise CommandError(f"{path} has no cues. One starts with its times: {EXAMPLE}")
    starts = [_start_of_cue(lines, index, is_vtt) for index in time_indices]
    stops = [*starts[1:], len(lines)]
    for stray in _paragraphs(lines[: starts[0]]):
        if is_vtt:
            _warn_of_stray(stray, path)
        else:
            problems.add(f"{path}, line {stray[0].number}", "this text comes before the first cue")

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
    paragraphs = _paragraphs(body)
    for stray in paragraphs[1:]:
        _warn_of_stray(stray, path)
    return paragraphs[0] if paragraphs else []


def _paragraphs(lines: list[TextLine]) -> list[list[TextLine]]:
    return [list(group) for has_text, group in groupby(lines, lambda line: bool(line.text)) if has_text]


def _warn_of_stray(paragraph: list[TextLine], path: Path) -> None:
    warn(f"{path}, line {paragraph[0].number}: this text belongs to no cue, and is left out")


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
        raise CommandError(f"the times must be like {EXAMPLE}, not {line!r}")
    return seconds(*match.groups("")[:4]), seconds(*match.groups("")[4:])
