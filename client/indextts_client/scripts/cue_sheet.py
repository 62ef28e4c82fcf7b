"""Joins a subtitle file, its cue sheet and the command line into the parts to speak."""

from argparse import Namespace
from dataclasses import dataclass
from typing import Any

from ..commands.arguments import controls_of, warn
from ..controls import has_words
from ..errors import CommandError
from .cues import Cue, read_cues
from .directions import check_keys, directed, string_at
from .rows import Problems, Row, csv_rows, json_rows
from .utterances import Utterance


@dataclass
class Part(Utterance):
    cue: Cue
    retake: bool
    has_own_seed: bool  # From the sheet. It is in the fingerprint, so that a kept retake is not reused.
    fingerprint: str = ""

    @property
    def slot(self) -> float:
        return round(self.cue.end - self.cue.start, 3)


def read_parts(arguments: Namespace) -> tuple[list[Part], float]:
    """Also gives the end of the last cue, spoken or not."""
    problems = Problems()
    cues = read_cues(arguments.file, arguments.text_encoding, problems)
    problems.check()
    rows, retakes = _read_sheet(arguments, cues, problems), set()
    for name in arguments.retake:
        with problems.at("--retake"):
            retakes.add(_find(cues, name).place)

    defaults, parts = controls_of(arguments), []
    for cue in cues:
        row = rows.get(cue.place, Row(cue.place, {}))
        with problems.at(row.place):
            text = string_at(row.values, "text") if "text" in row.values else cue.text
            controls = directed(row.values, defaults, (arguments.sheet or arguments.file).parent)
            if cue.place in retakes and "seed" in row.values:
                raise CommandError(f"cue {cue.name} has its seed here; change that in place of --retake")
            if has_words(text):
                place = f"{cue.place} (cue {cue.name})"
                parts.append(Part(place, text, controls, cue, cue.place in retakes, "seed" in row.values))
                parts[-1].check()
            else:
                warn(f"{cue.place}: cue {cue.name} has no words, and stays silent")
    problems.check()
    if not parts:
        raise CommandError(f"no cue of {arguments.file} has words")
    return parts, max(cue.end for cue in cues)


def _read_sheet(arguments: Namespace, cues: list[Cue], problems: Problems) -> dict[str, Row]:
    """The rows by the place of their cue."""
    rows: dict[str, Row] = {}
    if not arguments.sheet:
        return rows
    read = json_rows if arguments.sheet.suffix.lower() in (".jsonl", ".json", ".ndjson") else csv_rows
    for row in read(arguments.sheet, arguments.text_encoding, problems):
        with problems.at(row.place):
            check_keys(row.values, ("cue", "text", "notes"))
            if "cue" not in row.values:
                raise CommandError("cue must give the cue's number or identifier")
            cue = _find(cues, row.values["cue"])
            if (earlier := rows.setdefault(cue.place, row)) is not row:
                raise CommandError(f"cue {cue.name} is also at {earlier.place}")
    if not rows:
        warn(f"{arguments.sheet} directs no cue")
    return rows


def _find(cues: list[Cue], name: Any) -> Cue:
    found = [cue for cue in cues if cue.name.lstrip("0") == str(name).strip().removesuffix(".0").lstrip("0")]
    if not found:
        raise CommandError(f"there is no cue {name!r}")
    if len(found) > 1:
        raise CommandError(f"two cues are called {name!r}, at {found[0].place} and {found[1].place}")
    return found[0]
