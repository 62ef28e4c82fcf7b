"""Finds the pauses that are typed as `<break time="400ms"/>`."""

import re
from collections.abc import Iterator

from indextts_protocol.text.markup import BREAK

from ...errors import InvalidInput
from ..traced import TracedText

NO_BREAK = -1
MAX_BREAK_MS = 10_000
MAX_TOTAL_MS = 600_000
STRENGTHS_MS = {"none": 0, "x-weak": 100, "weak": 250, "medium": 500, "strong": 750, "x-strong": 1200}


TAG = re.compile(
    r"""
    <break \s+ time \s* = \s*
    ["'“”‘’]? \s*+                                  # an opening quote of any kind
    (?P<length> [0-9]++\.?[0-9]*+ | \.[0-9]+ ) \s*+
    (?P<unit> m?s ) \s*+
    ["'“”‘’]? \s*+                                  # a closing quote
    /?> (?:</break>)?
    """,
    re.IGNORECASE | re.VERBOSE,
)
BY_STRENGTH = re.compile(
    r"""<break(?:\s+strength\s*=\s*["']?([a-z-]+)["']?)?\s*/?>(?:</break>)?""", re.IGNORECASE
)


def split_at_breaks(text: TracedText) -> Iterator[tuple[TracedText, int]]:
    """Yields each section of the text, with the milliseconds of the break after it, or `NO_BREAK`."""
    start = total = 0
    for tag in BREAK.finditer(text.text):
        pause = _milliseconds(tag[0])
        total += pause
        if total > MAX_TOTAL_MS:
            raise InvalidInput("text", f"may have breaks of at most {MAX_TOTAL_MS // 1000} s in all")
        yield text[start : tag.start()], pause
        start = tag.end()
    yield text[start:], NO_BREAK


def _milliseconds(tag: str) -> int:
    if (match := BY_STRENGTH.fullmatch(tag)) and (strength := (match[1] or "medium").lower()) in STRENGTHS_MS:
        return STRENGTHS_MS[strength]
    if match := TAG.fullmatch(tag):
        length = float(match["length"])
        if match["unit"].lower() == "s":
            length *= 1000
        if length <= MAX_BREAK_MS:
            return round(length)
    raise InvalidInput(
        "text",
        f'has a bad break, {tag[:60]}; write <break time="400ms"/> or <break time="1.5s"/>, '
        f"of at most {MAX_BREAK_MS // 1000} s",
    )
