"""Reads JSON Lines and CSV into rows that know their line, and gathers what is wrong with them."""

import csv
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import CommandError, Exit, InvalidRequest
from ..text_files import read_text

MOST_SHOWN = 20


@dataclass(frozen=True)
class Row:
    """One row of a file. `place` names the file and the line, for messages."""

    place: str
    values: dict[str, Any]


class Problems:
    """Collects a file's mistakes, so that the user is told of them all at once."""

    def __init__(self) -> None:
        self._found: list[tuple[str, Exit]] = []

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        """Notes a mistake inside the block under this place, and goes on after the block."""
        try:
            yield
        except CommandError as error:
            self._found.append((f"{place}: {error}", error.exit_status))
        except InvalidRequest as error:
            self._found.append((f"{place}: {error}", Exit.BAD_INPUT))

    def check(self) -> None:
        if self._found:
            lines = [message for message, _ in self._found[:MOST_SHOWN]]
            if len(self._found) > MOST_SHOWN:
                lines.append(f"and {len(self._found) - MOST_SHOWN} more")
            raise CommandError("\nerror: ".join(lines), min(status for _, status in self._found))


def json_rows(path: Path, encoding: str | None, problems: Problems) -> Iterator[Row]:
    for number, line in enumerate(read_text(path, encoding).split("\n"), 1):
        if line.strip():
            place = f"{path}, line {number}"
            with problems.at(place):
                yield Row(place, _json_object(line.strip()))


def csv_rows(path: Path, encoding: str | None, problems: Problems) -> Iterator[Row]:
    """Leaves out empty cells. The first row names the columns, and so shows the delimiter."""
    text = read_text(path, encoding)
    first_row = text.lstrip("\n").partition("\n")[0]
    reader = csv.reader(io.StringIO(text), delimiter=max(",;\t", key=first_row.count), strict=True)
    names: list[str] = []
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if not any(cells) or cells[0].startswith("sep="):  # Excel may name the delimiter first.
                continue
            place = f"{path}, line {reader.line_num}"
            with problems.at(place):
                if not names:
                    names = ["_".join(cell.lower().split()) for cell in cells]
                    _without_repeats([(name, None) for name in names if name])
                elif any(cells[len(names) :]):
                    raise CommandError(
                        "it has more cells than there are columns; quote a cell that has commas"
                    )
                else:
                    yield Row(place, {name: cell for name, cell in zip(names, cells, strict=False) if cell})
    except csv.Error as error:
        raise CommandError(f"{path}, line {reader.line_num}: {error}") from None


def _json_object(line: str) -> dict[str, Any]:
    try:
        values = json.loads(line, object_pairs_hook=_without_repeats, strict=False)
    except json.JSONDecodeError as error:
        hint = "; write each backslash twice" if "escape" in error.msg else ""
        raise CommandError(f"it is not one JSON object ({error.msg} at column {error.colno}){hint}") from None
    if not isinstance(values, dict):
        raise CommandError("it must be one JSON object, in braces")
    return {key: value for key, value in values.items() if value is not None}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    keys = [key for key, _ in pairs]
    if repeated := [key for key in keys if keys.count(key) > 1]:
        raise CommandError(f"{repeated[0]!r} is given twice")
    return dict(pairs)
