"""Pauses typed as `<break time="400ms"/>`."""

import re
from collections.abc import Iterator

from ..errors import InvalidInput
from .traced import TracedText

NO_BREAK = -1
LONGEST_MS = 10_000
TOTAL_MS = 600_000

# Whatever is meant as a break, so that a misspelt one is refused and not read aloud.
ATTEMPT = re.compile(r"<break(?:\s*+/?>|\s++(?:\d|\w++\s*+=)[^<>]*+>?)(?:</break>)?", re.IGNORECASE)
TAG = re.compile(
    r"""<break\s+time\s*=\s*["'“”‘’]?\s*+([0-9]++\.?[0-9]*+|\.[0-9]+)\s*+(m?s)\s*+["'“”‘’]?\s*+/?>(?:</break>)?""",
    re.IGNORECASE,
)


def split_at_breaks(text: TracedText) -> Iterator[tuple[TracedText, int]]:
    """Each passage, with the milliseconds of the break that follows it."""
    start = total = 0
    for tag in ATTEMPT.finditer(text.text):
        pause = _milliseconds(tag[0])
        total += pause
        if total > TOTAL_MS:
            raise InvalidInput(f"text may have breaks of at most {TOTAL_MS // 1000} s in all")
        yield text[start : tag.start()], pause
        start = tag.end()
    yield text[start:], NO_BREAK


def _milliseconds(tag: str) -> int:
    if match := TAG.fullmatch(tag):
        length = float(match[1]) * (1000 if match[2].lower() == "s" else 1)
        if length <= LONGEST_MS:
            return round(length)
    raise InvalidInput(
        f'text has a bad break, {tag[:60]}; write <break time="400ms"/> or <break time="1.5s"/>, '
        f"of at most {LONGEST_MS // 1000} s"
    )
