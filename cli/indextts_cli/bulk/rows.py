"""Reads JSON Lines and CSV into rows that know their line, and gathers what is wrong with them."""

import csv
import io
import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from indextts_client import InvalidRequest

from ..console import warn
from ..errors import CommandError, Exit
from ..files.text_files import read_text

MOST_SHOWN = 20
DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class Row:
    """One row of a file. `place` names the file and the line, for messages."""

    place: str
    values: dict[str, Any]
    line_number: int = 0  # A row of CSV has none.


class Problems:
    """Collects a file's mistakes, so that the user is told of them all at once."""

    def __init__(self) -> None:
        self._found: list[tuple[str, Exit]] = []

    def add(self, place: str, message: str, exit_status: Exit = Exit.BAD_INPUT) -> None:
        self._found.append((f"{place}: {message}", exit_status))

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        """Notes a mistake inside the block under this place, and goes on after the block."""
        try:
            yield
        except CommandError as error:
            self.add(place, str(error), error.exit_status)
        except InvalidRequest as error:
            self.add(place, str(error))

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
                yield Row(place, _json_object(line.strip()), number)


def csv_rows(
    path: Path, encoding: str | None, problems: Problems, keys: Collection[str], known: Collection[str]
) -> Iterator[Row]:
    """Leaves out empty cells, and the columns that are not `known`.

    The first row that has one of the `keys` names the columns and shows the delimiter, after any title.
    """
    lines = read_text(path, encoding).split("\n")
    headers = (
        (number, delimiter)
        for number, line in enumerate(lines)
        for delimiter in [max(DELIMITERS, key=line.count)]
        if any(_column(cell.strip(' "')) in keys for cell in line.split(delimiter))
    )
    if not (header := next(headers, None)):
        raise CommandError(f"{path} has no row that names its columns; one must be {' or '.join(keys)}")
    skipped, delimiter = header
    table = io.StringIO("\n".join(lines[skipped:]))
    reader = csv.reader(table, delimiter=delimiter, strict=True, skipinitialspace=True)
    try:
        headings = next(reader)
        names = list(map(_column, headings))
        with problems.at(f"{path}, line {skipped + 1}"):
            _without_repeats([(name, None) for name in names if name in known])
        if unknown := [each.strip() for each in headings if each.strip() and _column(each) not in known]:
            warn(f"{path}: ignoring the columns {', '.join(unknown)}. The known ones are {', '.join(known)}")
        for row in reader:
            cells = [cell.strip() for cell in row]
            place = f"{path}, line {skipped + reader.line_num}"
            values = {name: cell for name, cell in zip(names, cells, strict=False) if cell and name in known}
            if any(cells[len(names) :]):
                problems.add(place, "it has more cells than there are columns; quote a cell that has commas")
            elif values:
                yield Row(place, values)
    except csv.Error as error:
        raise CommandError(f"{path}, line {skipped + reader.line_num}: {error}") from None


def _column(heading: str) -> str:
    return "_".join(heading.lower().replace("-", " ").split())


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
