"""Reads SRT and WebVTT. The libraries for this skip a damaged cue in silence, and know no line numbers."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import CommandError
from ..text_files import read_text
from .rows import Problems

TIME = r"(?:(\d+):)?([0-5]?\d):([0-5]?\d)(?:[.,](\d{1,3}))?"
TIMES = re.compile(rf"{TIME}\s*-->\s*{TIME}(?:\s.*)?")
MEANT_AS_TIMES = re.compile(
    r"\d+[:：]\d+[:：.,]\d.*(?:[->–—→]|\s)\s*\d+[:：]\d+[\d:：.,]*|[\d:：.,\s-]*\d\s*-->.*"
)
VTT_BLOCK = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?:\s|$)")
RUBY = re.compile(r"<rt\b.*?(?:</rt>|(?=</ruby>))", re.IGNORECASE)
LINE_BREAK = re.compile(r"(?i:<br\s*/?>)|\\N")
# Styles only. The server's own <break/> and <word|reading> pass, as does "a < b".
TAG = re.compile(
    r"</?(?:[bisuvc]|font|span|lang|ruby|em|strong)(?:[.\s][^<>|]*)?>|<[\d:.]+>|\{\\[^{}]*\}|\{/?[biu]\}",
    re.IGNORECASE,
)
DIALOGUE_DASH = re.compile(r"^[-–—]\s*(?![\d\s])|^[-–—]\s+")
MOST_HOURS = 6  # The track is mixed in memory.


@dataclass
class Cue:
    name: str  # Its number or identifier in the file. Without one, its position from 1.
    place: str
    start: float
    end: float
    lines: list[str]

    @property
    def text(self) -> str:
        lines = LINE_BREAK.sub("\n", TAG.sub("", RUBY.sub("", "\n".join(self.lines)))).split("\n")
        text = " ".join(DIALOGUE_DASH.sub("", line.strip()) for line in lines)
        return " ".join(html.unescape(text).split())


def read_cues(path: Path, encoding: str | None, problems: Problems) -> list[Cue]:
    lines = [line.strip() for line in read_text(path, encoding).split("\n")]
    is_vtt = next(filter(None, lines), "").startswith("WEBVTT")
    numbered = list(_without_vtt_blocks(lines) if is_vtt else enumerate(lines, 1))
    timed = [
        index
        for index, (_, line) in enumerate(numbered)
        if MEANT_AS_TIMES.fullmatch(line) or TIMES.fullmatch(line)
    ]
    if not timed:
        raise CommandError(f"{path} has no cues. One starts with its times: 00:00:01,000 --> 00:00:02,500")
    names = [_name_line(numbered, index, is_vtt) for index in timed]
    firsts = [index if name is None else name for index, name in zip(timed, names, strict=True)]
    for number, line in numbered[: firsts[0]]:
        if line:
            with problems.at(f"{path}, line {number}"):
                raise CommandError("this text comes before the first cue")

    cues = []
    for position, (index, name, stop) in enumerate(zip(timed, names, [*firsts[1:], None], strict=True), 1):
        body = numbered[index + 1 : stop]
        with problems.at(place := f"{path}, line {numbered[index][0]}"):
            start, end = _times(numbered[index][1])
            label = str(position) if name is None else numbered[name][1]
            cues.append(Cue(label, place, start, end, [line for _, line in body if line]))
        for at, (number, line) in enumerate(body):
            if line.isdecimal() and at and not body[at - 1][1] and any(text for _, text in body[:at]):
                with problems.at(f"{path}, line {number}"):
                    raise CommandError(f"{line} looks like a cue's number, but no times follow it")
    return cues


def _without_vtt_blocks(lines: list[str]) -> Iterator[tuple[int, str]]:
    skipping = False
    for number, line in enumerate(lines, 1):
        starts_block = number == 1 or not lines[number - 2]
        skipping = bool(line and "-->" not in line and (skipping or (starts_block and VTT_BLOCK.match(line))))
        if not skipping:
            yield number, line


def _name_line(numbered: list[tuple[int, str]], index: int, is_vtt: bool) -> int | None:
    """Where the number or identifier is of the cue whose times are at `index`."""
    earlier = (at for at in range(index - 1, -1, -1) if numbered[at][1])
    if (at := next(earlier, None)) is None:
        return None
    line, alone = numbered[at][1], at == 0 or not numbered[at - 1][1]
    if at == index - 1:
        return at if line.isdecimal() or (is_vtt and alone and "-->" not in line) else None
    # In a double-spaced file the number stands apart. A cue's only text may be a number too.
    before = next(earlier, None)
    return at if line.isdecimal() and alone and (before is None or "-->" not in numbered[before][1]) else None


def _times(line: str) -> tuple[float, float]:
    if not (match := TIMES.fullmatch(line)):
        raise CommandError(f"the times must be like 00:00:01,000 --> 00:00:02,500, not {line!r}")
    start, end = _seconds(*match.groups("")[:4]), _seconds(*match.groups("")[4:])
    if end <= start:
        raise CommandError("the cue must end after it starts")
    if end > MOST_HOURS * 3600:
        raise CommandError(f"a track may last at most {MOST_HOURS} hours; shift the times to start at zero")
    return start, end


def _seconds(hours: str, minutes: str, seconds: str, fraction: str) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{seconds}.{fraction}0")
