"""Parses Prometheus's text format, in which Triton serves its metrics."""

import re
from collections.abc import Iterator

SAMPLE = re.compile(
    r"""
    (?P<name> [a-zA-Z_:][\w:]* )
    (?: \{ .* \} )?         # The labels, whose quoted values may hold spaces and braces.
    \s+ (?P<value> \S+ )
    (?: \s+ -?\d+ )? \s*    # A timestamp may follow.
    """,
    re.VERBOSE,
)


def samples(page: str) -> Iterator[tuple[str, float]]:
    """Yields the name and the value of each sample, and skips the comments."""
    for line in page.splitlines():
        if sample := SAMPLE.fullmatch(line):
            yield sample["name"], float(sample["value"])
