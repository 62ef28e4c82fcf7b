"""Keeps the JSON Lines files in which runs note their progress. A damaged line harms no other."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import CommandError

FORMAT_VERSION = 1
DAMAGE = (ValueError, KeyError, TypeError, OverflowError, RecursionError)  # A damaged line raises these.


def encoded(entry: dict[str, Any]) -> bytes:
    """Starts with the line's end, as the line before may have been cut off before its own."""
    return b"\n" + json.dumps({"format_version": FORMAT_VERSION, **entry}).encode()


def append(path: Path, entry: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(encoded(entry))


def entries(path: Path) -> Iterator[dict[str, Any]]:
    """Yields the lines that are whole."""
    for line in path.read_bytes().splitlines() if path.is_file() else []:
        with suppress(*DAMAGE):
            entry = json.loads(line)
            check_version(int(entry["format_version"]), path)
            yield entry


def check_version(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise CommandError(
            f"{path} has format version {version}, and this release reads version {FORMAT_VERSION}; "
            "upgrade indextts-triton"
        )
