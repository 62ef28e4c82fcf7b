"""Reads TTML, and its profiles DFXP, IMSC, EBU-TT and iTunes Timed Text.

It walks ttconv's model once. ttconv's own snapshots of the screen would take a walk for each cue.
"""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ttconv import model
from ttconv.style_properties import DisplayType, StyleProperties, VisibilityType

from indextts_protocol.text.markup import has_words

from ...errors import CommandError
from ..rows import Problems
from .cue import STYLE_CHANGE, Cue
from .sentences import ends_sentence
from .ttml_dialects import parse

PICTURES = re.compile(r"backgroundImage|<(?:\w+:)?image\b")


class Shown(NamedTuple):
    """When an element is on the screen."""

    start: float
    end: float

    def within(self, start: float, end: float) -> "Shown":
        return Shown(max(self.start, start), min(self.end, end))


class Run(NamedTuple):
    """Some text of a paragraph, or a line break."""

    text: str
    shown: Shown
    language: str


def read_ttml(content: str, path: Path, problems: Problems) -> list[Cue]:
    body = parse(content, path).get_body()
    cues: list[Cue] = []
    for runs in _paragraphs(body, 0, Shown(0, math.inf), True) if body is not None else ():
        for sentence in _timed_sentences(runs):
            words = [run for run in sentence if run.text.strip()]
            start, end = min(run.shown.start for run in words), max(run.shown.end for run in words)
            name, text = str(len(cues) + 1), STYLE_CHANGE.join(run.text for run in sentence)
            cues.append(
                Cue(name, f"{path}, paragraph {name}", start, end, [text], language=words[0].language)
            )
    if not cues and PICTURES.search(content):
        raise CommandError(
            f"{path} holds pictures of subtitles; save it as SRT, with a program that reads them"
        )
    return cues


def _paragraphs(
    element: model.ContentElement, origin: float, shown: Shown, visible: bool
) -> Iterator[list[Run]]:
    if isinstance(element, model.P):
        yield list(_runs(element, origin, shown, visible))
    else:
        state = _enter(element, origin, shown, visible)
        for child in element:
            yield from _paragraphs(child, *state)


def _runs(element: model.ContentElement, origin: float, shown: Shown, visible: bool) -> Iterator[Run]:
    origin, shown, visible = _enter(element, origin, shown, visible)
    if shown.end <= shown.start:
        return
    # Converters forget the regions of whole paragraphs, so only text beside a span that has one is unseen.
    needs_region = any(child.get_region() is not None for child in element) and not _is_in_region(element)
    for child in element:
        if isinstance(child, model.Br):
            yield Run("\n", shown, "")
        elif isinstance(child, model.Text):
            keeps_lines = element.get_space() is model.WhiteSpaceHandling.PRESERVE
            text = child.get_text() if keeps_lines else child.get_text().replace("\n", " ")
            yield Run(text if visible else " ", shown, element.get_lang())
        elif child.get_region() is not None:
            yield from (Run("\n", shown, ""), *_runs(child, origin, shown, visible))
        elif not needs_region:
            yield from _runs(child, origin, shown, visible)


def _enter(
    element: model.ContentElement, origin: float, shown: Shown, visible: bool
) -> tuple[float, Shown, bool]:
    """Turns the parent's state into the element's. Times count from `origin`, where the parent begins."""
    if (region := element.get_region()) is not None:
        _, shown, visible = _enter(region, 0, shown, visible)
    own = _interval(origin, element.get_begin(), element.get_end())
    shown = shown.within(*own)
    if element.get_style(StyleProperties.Display) is DisplayType.none:
        shown = shown.within(*(_revealed(element, own.start, DisplayType.auto) or (0, 0)))
    if (visibility := element.get_style(StyleProperties.Visibility)) is not None:
        visible = visibility is VisibilityType.visible
    if not visible and (revealed := _revealed(element, own.start, VisibilityType.visible)):
        shown, visible = shown.within(*revealed), True
    return own.start, shown, visible


def _is_in_region(element: model.ContentElement | None) -> bool:
    return element is not None and (element.get_region() is not None or _is_in_region(element.parent()))


def _revealed(element: model.ContentElement, origin: float, value: object) -> Shown | None:
    """Returns when an animation first gives the element this value of a style."""
    steps = (step for step in element.iter_animation_steps() if step.value is value)
    return min((_interval(origin, step.begin, step.end) for step in steps), default=None)


def _interval(origin: float, begin: float | None, end: float | None) -> Shown:
    return Shown(origin + float(begin or 0), math.inf if end is None else origin + float(end))


def _timed_sentences(runs: list[Run]) -> Iterator[list[Run]]:
    """Divides a paragraph where its language changes with the line, or where a later sentence comes up."""
    sentence: list[Run] = []
    last, is_new_line = None, False
    for run in runs:
        if last and has_words(run.text):
            comes_later = run.shown.start > last.shown.start and ends_sentence(last.text)
            replaces = run.shown.start >= last.shown.end and is_new_line
            if comes_later or replaces or (is_new_line and run.language != last.language):
                yield sentence
                sentence = []
        sentence.append(run)
        if run.text.strip():
            last, is_new_line = run, False
        is_new_line = is_new_line or run.text == "\n"
    if last:
        yield sentence
