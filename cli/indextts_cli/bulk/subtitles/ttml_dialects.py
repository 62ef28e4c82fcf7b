"""Parses TTML with ttconv, after rewriting what ttconv would pass over or get wrong."""

import logging
import re
from datetime import datetime
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, ParseError, fromstring

from ttconv import model
from ttconv.imsc import attributes, namespaces, reader

from ...errors import CommandError
from .cue import seconds

TT, TTP, TTS = (f"{{{name}}}" for name in (namespaces.TTML, namespaces.TTP, namespaces.TTS))
DRAFT_NAMESPACE = re.compile(r"^\{http://www\.w3\.org/2006/\d\d/ttaf1(?:(#styl)e(?=\}))?")
APPLE_NAMESPACE = "music.apple.com/lyric-ttml"
HTML_STYLING = {TT + tag for tag in ("i", "b", "u", "em", "strong", "font")}
# These styles change nothing that is said, and ttconv fails on values of them that it does not know.
LOOKS = re.compile(r"\{[^}]*(?:#styling|:style)\}(?!(?:display|visibility|ruby)$)")
TIMING = ("begin", "end", "dur")
# The standard wants every field of a clock time, but many programs write fewer, or a comma.
SHORT_CLOCK = re.compile(r"(?:(?:(\d+):)?(\d\d?):)?(\d+)(?:[.,](\d+))?")
WALLCLOCK = re.compile(r"\s*wallclock\(\s*(\S+?)\s*\)\s*")
FRAMES = re.compile(r"(\d+)(:\d\d:\d\d)[:;](\d+)(?:\.\d+)?")  # A part of a frame is too short to matter.


class _RaiseLosses(logging.Handler):
    """ttconv only logs that it drops an element with misplaced children. Its other complaints are idle."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR and record.funcName == "process":
            raise ValueError(record.getMessage())


logging.getLogger("ttconv").addHandler(_RaiseLosses())


def parse(content: str, path: Path) -> model.ContentDocument:
    try:
        root = fromstring(content.lstrip())
        moments = (_moment(each.get(name)) for each in root.iter() for name in TIMING)
        if first := min(filter(None, moments), default=None):
            _count_from(first, root)
        for element in root.iter():
            _standardize(element)
        _set_clock(root)
        if APPLE_NAMESPACE in content:
            _keep_times_of_paragraphs(root)
        for element in [each for each in root.iter() if each.tag in (f"{TT}body", f"{TT}div", f"{TT}p")]:
            _guard_implicit_end(element)
        document = reader.to_model(ElementTree(root))
    # ttconv raises KeyError for an unknown value, and TypeError for what follows an endless element.
    except (ParseError, ValueError, TypeError, KeyError, ZeroDivisionError, RecursionError) as error:
        raise CommandError(f"{path} cannot be read as TTML: {error}") from None
    if document is None:
        raise CommandError(f"{path} cannot be read as TTML: its root is {root.tag}")
    return document


def _moment(time: str | None) -> datetime | None:
    if not (wallclock := WALLCLOCK.fullmatch(time or "")):
        return None
    return datetime.fromisoformat(wallclock[1] if "-" in wallclock[1] else f"2000-01-01T{wallclock[1]}")


def _count_from(start: datetime, element: Element) -> None:
    """Turns times of day into offsets from the parent's `start`. The track starts at the file's first."""
    begin = _moment(element.get("begin"))
    for name in TIMING:
        if moment := _moment(element.get(name)):
            element.set(name, f"{max(0, (moment - start).total_seconds()):f}s")
    for child in element:
        _count_from(begin or start, child)


def _standardize(element: Element) -> None:
    element.tag = _standard_name(element.tag) if element.tag.startswith("{") else TT + element.tag
    element.tag = f"{TT}span" if element.tag in HTML_STYLING else element.tag
    named = ((_standard_name(name), value) for name, value in element.items())
    element.attrib = {name: value for name, value in named if not LOOKS.match(name)}
    if element.get(f"{TTS}display") == "inlineBlock":
        element.set(f"{TTS}display", "auto")
    # ttconv drops the base with the reading if a ruby is not in one of a few orders, or comes from a style.
    if (role := element.attrib.pop(f"{TTS}ruby", None)) in ("text", "textContainer", "delimiter"):
        element.set(f"{TTS}display", "none")
    elif role in ("container", "baseContainer"):
        element.text = (element.text or "").strip()
        for child in element:
            child.tail = (child.tail or "").strip()
    for name in TIMING:
        if name in element.attrib:
            element.set(name, _standard_time(element.attrib[name].strip()))


def _standard_name(name: str) -> str:
    if name == "id":
        return f"{{{namespaces.XML}}}id"
    return DRAFT_NAMESPACE.sub(lambda draft: "{" + namespaces.TTML + "#styling" * bool(draft[1]), name)


def _standard_time(time: str) -> str:
    """Raises for a time that ttconv would take for none at all."""
    if clock := SHORT_CLOCK.fullmatch(time):
        return f"{seconds(clock[1] or '0', clock[2] or '0', clock[3], clock[4] or ''):f}s"
    if frames := FRAMES.fullmatch(time):
        time = f"{frames[1]:0>2}{frames[2]}:{frames[3]:0>2}"
    try:
        attributes.parse_time_expression(attributes.TemporalAttributeParsingContext(), time, strict=False)
    except ValueError:
        raise ValueError(f"a time must be like 00:00:01.500, 00:00:01:12 or 1.5s, not {time!r}") from None
    return time


def _set_clock(root: Element) -> None:
    if root.get(f"{TTP}timeBase") == "clock":  # --start says what time of day the track starts at.
        del root.attrib[f"{TTP}timeBase"]
    if rate := root.get(f"{TTP}frameRate"):  # A tick is then a subframe, unless the file says otherwise.
        root.attrib.setdefault(
            f"{TTP}tickRate", str(int(float(rate)) * int(root.get(f"{TTP}subFrameRate", 1)))
        )


def _keep_times_of_paragraphs(root: Element) -> None:
    """Apple counts every time from the start of the file, and not from that of its parent."""
    for element in root.iter():
        if element.tag != f"{TT}p":
            element.attrib = {name: value for name, value in element.items() if name not in TIMING}


def _guard_implicit_end(element: Element) -> None:
    """Makes a parallel container with no end of its own into a sequence of one such container.

    ttconv 1.2.3 forgets a parallel container's begin when it takes the end from the children, and so drops
    them. It counts rightly in a sequence. The inner division also allows paragraphs right in the body.
    """
    has_text = any([element.text, *(child.tail for child in element)]) and element.tag == f"{TT}p"
    if has_text or element.get("timeContainer") == "seq" or element.find(f"{TT}set") is not None:
        return
    inner = Element(f"{TT}span" if element.tag == f"{TT}p" else f"{TT}div")
    inner.extend(child for child in element if element.tag == f"{TT}p" or child.tag != f"{TT}br")
    element[:] = [inner]
    element.set("timeContainer", "seq")
