"""The cue that every format is read into, and the timecodes that most of them share."""

import re
from dataclasses import dataclass, field

from ...errors import CommandError

TIME = r"(?:(\d+):)?([0-5]?\d):([0-5]?\d)(?:[.,](\d{1,3}))?"
STYLE_CHANGE = "\ufeff"  # It takes the place of a styling tag. No text has it once its file is decoded.


@dataclass(eq=False)
class Cue:
    """One subtitle. Its `name` is its number or identifier in the file, or else its position from 1."""

    name: str
    place: str
    start: float
    end: float  # A reader gives infinity if the file names no end.
    lines: list[str]
    speakers: list[str] = field(default_factory=list)
    style: str = ""
    other_styles: list[str] = field(default_factory=list)  # These show the same words at the same time.
    language: str = ""  # This is the file's own tag, if it has one.
    highlight: tuple[float, ...] = ()  # If a part has its own style, this is greater the later that part is.
    left_out: str = ""  # This says why the cue is not spoken, in words that follow its name.

    @property
    def text(self) -> str:
        return " ".join(" ".join(self.lines).split())

    def leave_out(self, reason: str) -> None:
        self.lines, self.left_out = [], reason


def timecode(text: str) -> float:
    if not (match := re.fullmatch(TIME, text)):
        raise CommandError(f"a timecode must be like 10:00:00 or 00:59:58.500, not {text!r}")
    return seconds(*match.groups(""))


def seconds(hours: str, minutes: str, whole_seconds: str, fraction: str) -> float:
    return int(hours or 0) * 3600 + int(minutes) * 60 + float(f"{whole_seconds}.{fraction}0")
