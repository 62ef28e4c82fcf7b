"""Reads SAMI, in which a paragraph lasts until the next of its class, and a class stands for a language."""

import math
import re
from html.parser import HTMLParser
from pathlib import Path

from ..rows import Problems
from .cue import STYLE_CHANGE, Cue

CLASS_LANGUAGE = re.compile(r"\.([\w-]+)\s*\{[^{}]*?\blang\s*:\s*([\w-]+)", re.IGNORECASE)


def read_sami(content: str, path: Path, problems: Problems) -> list[Cue]:
    parser = _Paragraphs(path, problems)
    parser.feed(content)
    parser.close()
    languages = {name.lower(): language for name, language in CLASS_LANGUAGE.findall(content)}
    for cue in parser.cues:
        cue.language = languages.get(cue.style, "")
    return [cue for cue in parser.cues if cue.text.strip(f"{STYLE_CHANGE} ")]


class _Paragraphs(HTMLParser):
    """A cue is named by the position of its SYNC, so those that only clear the screen count too."""

    def __init__(self, path: Path, problems: Problems) -> None:
        super().__init__()
        self.cues: list[Cue] = []
        self._path, self._problems = path, problems
        self._syncs, self._start = 0, 0.0
        self._showing: dict[str, Cue] = {}  # This has the latest paragraph of each class.
        self._open: Cue | None = None
        self._is_in_sync = self._is_unspoken = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: (value or "").strip().lower() for name, value in attrs}
        if tag == "sync":
            self._syncs, self._open, self._is_in_sync, self._is_unspoken = self._syncs + 1, None, True, False
            if (start := values.get("start", "").removesuffix("ms")).isdecimal():
                self._start = int(start) / 1000
            else:
                self._problems.add(self._place(), f"a SYNC's start must be in milliseconds, not {start!r}")
        elif tag in ("p", "rt", "rp"):
            self._is_unspoken = tag != "p" or values.get("id") == "source"  # That is the speaker's label.
            if tag == "p" and self._is_in_sync:
                self._begin(values.get("class", ""))
        elif self._open:
            self._open.lines[0] += "\n" if tag == "br" else STYLE_CHANGE

    def handle_endtag(self, tag: str) -> None:
        if tag in ("sync", "body", "sami"):
            self._open, self._is_in_sync = None, False
        elif tag in ("rt", "rp", "ruby"):
            self._is_unspoken = False

    def handle_data(self, data: str) -> None:
        if self._is_in_sync and not self._is_unspoken and (self._open or data.strip(" \t\n")):
            (self._open or self._begin("")).lines[0] += data.replace("\n", " ")

    def _begin(self, style: str) -> Cue:
        for earlier in self._showing.values():
            if earlier.start < self._start and (earlier.style == style or not (earlier.style and style)):
                earlier.end = min(earlier.end, self._start)
        if (cue := self._showing.get(style)) and cue.start == self._start:
            cue.lines[0] += "\n"
        else:
            cue = Cue(str(self._syncs), self._place(), self._start, math.inf, [""], style=style)
            self.cues.append(cue)
        self._open = self._showing[style] = cue
        return cue

    def _place(self) -> str:
        return f"{self._path}, line {self.getpos()[0]}"
