"""Reads LRC, in which a line has one or more start times, and lasts until the next."""

import math
import re
from bisect import bisect_right
from pathlib import Path

from ..rows import Problems
from .cue import Cue, seconds

TIME = re.compile(r"\[(\d+):(\d\d?)(?:[.:](\d{1,3}))?\]")
LEADING_TIMES = re.compile(rf"(?:{TIME.pattern}\s*)+")
HEADER = re.compile(r"\[[a-z_#]+:.*\]", re.IGNORECASE)
OFFSET = re.compile(r"^\s*?\[offset: *([-+]?\d+) *\]", re.IGNORECASE | re.MULTILINE)


def read_lrc(content: str, path: Path, problems: Problems) -> list[Cue]:
    sooner = int(offset[1]) / 1000 if (offset := OFFSET.search(content)) else 0
    timed = []
    for number, line in enumerate(map(str.strip, content.split("\n")), 1):
        if times := LEADING_TIMES.match(line):
            words = TIME.sub("", line)  # Some files time each word too.
            timed += [(max(0, seconds("", *time) - sooner), number, words) for time in TIME.findall(times[0])]
        elif line and not HEADER.fullmatch(line):
            problems.add(f"{path}, line {number}", "a line of LRC must start with its time, like [00:01.50]")
    starts = [*sorted(start for start, _, _ in timed), math.inf]
    return [
        Cue(str(position), f"{path}, line {number}", start, starts[bisect_right(starts, start)], [words])
        for position, (start, number, words) in enumerate(sorted(line for line in timed if line[2]), 1)
    ]
