"""Reads and checks a batch file, in upstream's JSON Lines format."""

from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..audio.formats import AudioFormat
from ..commands.arguments import controls_of, output_format
from ..controls import CLIPS
from ..errors import CommandError
from ..text_files import read_text
from .directions import check_keys, directed, string_at, whole_number
from .progress import Journal
from .rows import Problems, json_rows
from .utterances import Utterance

KEYS = ("text", "text_file", "output", "silence_after_ms")
LONGEST_SILENCE_MS = 3_600_000


@dataclass
class Line(Utterance):
    output: Path  # With --concat, the one of all.
    audio_format: AudioFormat
    silence_after_ms: int
    fingerprint: str = ""


def read_batch(path: Path, arguments: Namespace, journal: Journal) -> list[Line]:
    problems, defaults, lines = Problems(), controls_of(arguments), []
    for number, row in enumerate(json_rows(path, arguments.text_encoding, problems), 1):
        with problems.at(row.place):
            check_keys(row.values, KEYS)
            text = _text(row.values, path.parent, arguments.text_encoding)
            controls = directed(row.values, defaults, path.parent)
            output = _output(row.values, number, path.parent, arguments)
            if "silence_after_ms" in row.values and not arguments.concat:
                raise CommandError("silence_after_ms is only for --concat")
            silence = whole_number(
                row.values.get("silence_after_ms", 0), "silence_after_ms", LONGEST_SILENCE_MS
            )
            line = Line(row.place, text, controls, output, output_format(arguments, output), silence)
            line.check()
            lines.append(line)

    clips = {line.controls[clip].resolve() for line in lines for clip in CLIPS if clip in line.controls}
    taken: dict[Path, str] = {}
    for line in lines[:1] if arguments.concat else lines:
        with problems.at("--output" if arguments.concat else line.place):
            if (earlier := taken.setdefault(line.output.resolve(), line.place)) != line.place:
                raise CommandError(f"{line.output} is also the output of {earlier}")
            if line.output.resolve() in clips:
                raise CommandError(f"{line.output} is used as a clip, so it cannot be an output")
            if line.output.exists() and not journal.origins(line.output) and not arguments.force:
                raise CommandError(f"{line.output} exists, and is not as batch wrote it; --force replaces it")
    problems.check()
    if not lines:
        raise CommandError(f"{path} has no lines")
    return lines


def _text(values: dict[str, Any], folder: Path, encoding: str | None) -> str:
    if ("text" in values) == ("text_file" in values):
        raise CommandError("give exactly one of text and text_file")
    if "text" in values:
        return string_at(values, "text")
    return read_text(folder / string_at(values, "text_file"), encoding).strip()


def _output(values: dict[str, Any], number: int, folder: Path, arguments: Namespace) -> Path:
    if not (arguments.output_dir or arguments.concat):
        if "output" not in values:
            raise CommandError("give an output, or use --output-dir or --concat")
        return folder / string_at(values, "output")
    if "output" in values:
        raise CommandError("output cannot be given with --output-dir or --concat")
    if arguments.concat:
        return Path(arguments.output)
    prefix = f"{arguments.output_prefix}-" if arguments.output_prefix else ""
    return Path(arguments.output_dir, f"{prefix}{number:04}.{arguments.format or 'wav'}")
