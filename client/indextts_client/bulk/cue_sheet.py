"""Joins a subtitle file, its cue sheet and the command line's controls into the cues to speak."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..console import warn
from ..controls import has_words
from ..errors import CommandError
from .cues import Cue, read_cues
from .directions import check_keys, row_controls, string_at
from .rows import Problems, Row, csv_rows, json_rows
from .utterances import Utterance


@dataclass
class SpokenCue(Utterance):
    """A cue that has words, with the controls that its row of the sheet gives it."""

    cue: Cue
    retake: bool
    # A seed from the sheet is a part of the fingerprint, so that a retake that was kept is not reused for it.
    has_own_seed: bool
    fingerprint: str = ""

    @property
    def seconds(self) -> float:
        """The time that the subtitles allow it."""
        return round(self.cue.end - self.cue.start, 3)


def read_spoken_cues(
    subtitles: Path, sheet: Path | None, retakes: list[str], defaults: dict[str, Any], encoding: str | None
) -> tuple[list[SpokenCue], float]:
    """Returns the cues that have words, and the end of the last cue, spoken or not."""
    problems = Problems()
    cues = read_cues(subtitles, encoding, problems)
    problems.check()
    rows = _read_sheet(sheet, encoding, cues, problems) if sheet else {}
    retaken_places = set()
    for name in retakes:
        with problems.at("--retake"):
            retaken_places.add(_find(cues, name).place)

    spoken = []
    for cue in cues:
        row = rows.get(cue.place, Row(cue.place, {}))
        with problems.at(row.place):
            text = string_at(row.values, "text") if "text" in row.values else cue.text
            controls = row_controls(row.values, defaults, (sheet or subtitles).parent)
            retake = cue.place in retaken_places
            has_own_seed = "seed" in row.values
            if retake and has_own_seed:
                raise CommandError(f"cue {cue.name} has its seed here; change that in place of --retake")
            if has_words(text):
                place = f"{cue.place} (cue {cue.name})"
                spoken.append(SpokenCue(place, text, controls, cue, retake, has_own_seed))
                spoken[-1].check()
            else:
                warn(f"{cue.place}: cue {cue.name} has no words, and stays silent")
    problems.check()
    if not spoken:
        raise CommandError(f"no cue of {subtitles} has words")
    return spoken, max(cue.end for cue in cues)


def _read_sheet(sheet: Path, encoding: str | None, cues: list[Cue], problems: Problems) -> dict[str, Row]:
    """Returns the sheet's rows, keyed by the place of the cue that each directs."""
    rows: dict[str, Row] = {}
    read = json_rows if sheet.suffix.lower() in (".jsonl", ".json", ".ndjson") else csv_rows
    for row in read(sheet, encoding, problems):
        with problems.at(row.place):
            check_keys(row.values, ("cue", "text", "notes"))
            if "cue" not in row.values:
                raise CommandError("cue must give the cue's number or identifier")
            cue = _find(cues, row.values["cue"])
            earlier = rows.setdefault(cue.place, row)
            if earlier is not row:
                raise CommandError(f"cue {cue.name} is also at {earlier.place}")
    if not rows:
        warn(f"{sheet} directs no cue")
    return rows


def _find(cues: list[Cue], name: Any) -> Cue:
    # A spreadsheet drops the leading zeros of a number, and may write 7 as 7.0.
    wanted = str(name).strip().removesuffix(".0").lstrip("0")
    found = [cue for cue in cues if cue.name.lstrip("0") == wanted]
    if not found:
        raise CommandError(f"there is no cue {name!r}")
    if len(found) > 1:
        raise CommandError(f"two cues are called {name!r}, at {found[0].place} and {found[1].place}")
    return found[0]
