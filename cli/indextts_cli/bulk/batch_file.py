"""Reads and checks a batch file: upstream's JSON Lines, or a dialogue as people type it."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from indextts_client import AudioFormat
from indextts_protocol.direction.turns import voices_named
from indextts_protocol.gaps import gap_ms

from ..errors import CommandError
from ..files.chapters import prose_of
from ..files.journal import Journal
from ..files.text_files import read_text
from ..files.user_paths import Inputs
from .cues import words_of_subtitles
from .dialogue import dialogue_rows
from .directions import check_keys, row_controls, string_at, whole_number
from .rows import Problems, Row, json_rows
from .speakers import Cast, speaker_key
from .utterances import Utterance

KEYS = ("text", "text_file", "output", "silence_after_ms", "speaker")
LONGEST_SILENCE_MS = 3_600_000


@dataclass(frozen=True)
class BatchOptions:
    """What the command line says about every line of a batch file."""

    controls: dict[str, Any]
    text_encoding: str | None
    joined_output: Path | None  # With --concat, all lines go into this one file.
    output_dir: Path | None  # With --output-dir, each line gets a numbered file there.
    output_prefix: str | None
    extension: str
    format_of: Callable[[Path], AudioFormat]
    side_files_of: Callable[[Path], list[Path]]  # It gives the subtitles and word times of an output.
    force: bool
    retakes: list[str]
    inputs: Inputs
    cast: Cast
    is_dialogue: bool


@dataclass(eq=False, kw_only=True)
class Line(Utterance):
    """One line of a batch file, and where its audio goes."""

    output: Path
    audio_format: AudioFormat
    silence_after_ms: int | None  # Unless the line says, it follows from who speaks next.
    line_number: int
    speaker: str
    is_cast: bool  # If not, its voice is taken to be registered under the speaker's name.
    is_levelled: bool  # Its loudness is set when the takes are joined.


def read_batch(path: Path, options: BatchOptions, journal: Journal) -> list[Line]:
    problems = Problems()
    lines = []
    for controls in options.cast.all_controls():  # A clip is the user's, even if no line has its speaker.
        options.inputs.add_clips(controls)
    if options.is_dialogue:
        rows = dialogue_rows(path, options.text_encoding, options.cast, problems)
    else:
        rows = json_rows(path, options.text_encoding, problems)
    for number, row in enumerate(rows, 1):
        with problems.at(row.place):
            lines.append(_read_line(row, number, path.parent, options))
    _check_outputs(lines, options, journal, problems)
    for wanted in options.retakes:
        with problems.at("--retake"):
            _find(lines, wanted).retake = True
    problems.check()
    if not lines:
        raise CommandError(f"{path} has no lines")
    options.cast.warn_of_unused(line.speaker for line in lines)
    if options.joined_output:
        for line, following in pairwise(lines):
            if line.silence_after_ms is None and (options.is_dialogue or line.speaker or following.speaker):
                changes_speaker = speaker_key(line.speaker) != speaker_key(following.speaker)
                line.silence_after_ms = gap_ms(options.controls, changes_speaker)
    return lines


def _read_line(row: Row, number: int, folder: Path, options: BatchOptions) -> Line:
    check_keys(row.values, KEYS)
    speaker = string_at(row.values, "speaker") if "speaker" in row.values else ""
    defaults = options.cast.controls(speaker, options.controls) if speaker else options.controls
    controls = row_controls(row.values, defaults, folder)
    text = _text(row.values, folder, options.text_encoding, controls.get("lang"))
    is_levelled = False
    if not voices_named(text):  # The options that lie between speakers then need no new take.
        controls.pop("speaker_silence", None)
        is_levelled = bool(options.joined_output and controls.pop("level_voices", False))
    options.inputs.add_clips(controls)
    if "text_file" in row.values:
        options.inputs.add(folder / string_at(row.values, "text_file"), "a text")
    output = _output(row.values, number, folder, options)
    if "silence_after_ms" in row.values and not options.joined_output:
        raise CommandError("silence_after_ms is only for --concat")
    if (silence := row.values.get("silence_after_ms")) is not None:
        silence = whole_number(silence, "silence_after_ms", LONGEST_SILENCE_MS)
    line = Line(
        place=row.place,
        text=text,
        controls=controls,
        name=str(number) if options.joined_output else output.stem,
        title=row.place,
        label=os.path.normpath(Path(string_at(row.values, "output")).with_suffix(""))
        if "output" in row.values
        else "",
        output=output,
        audio_format=options.format_of(output),
        silence_after_ms=silence,
        has_own_seed="seed" in row.values,
        line_number=row.line_number,
        speaker=speaker,
        is_cast=not speaker or speaker in options.cast or "voice" in row.values,
        is_levelled=is_levelled,
    )
    line.check()
    return line


def _find(lines: list[Line], wanted: str) -> Line:
    """Finds a line by its number in the file, as messages give it, or else by its output."""
    by_number = [line for line in lines if str(line.line_number) == wanted]
    by_path = [line for line in lines if line.output.resolve() == Path(wanted).resolve()]
    found = by_number or by_path or [line for line in lines if line.output.name == wanted]
    if len(found) != 1:
        raise CommandError(f"{wanted!r} must be the number of one line in the file, or its output")
    if found[0].has_own_seed:
        raise CommandError(f"{found[0].place} has its seed; change that in place of --retake")
    return found[0]


def _check_outputs(lines: list[Line], options: BatchOptions, journal: Journal, problems: Problems) -> None:
    """Refuses an output that would overwrite another output, an input, or a file that batch did not write."""
    if options.joined_output:
        outputs = [("--output", line.output) for line in lines[:1]]
    else:
        outputs = [(line.place, line.output) for line in lines]
    outputs += [(place, path) for place, output in outputs for path in options.side_files_of(output)]
    first_places: dict[Path, str] = {}
    for place, output in outputs:
        with problems.at(place):
            if first_place := first_places.get(output.resolve()):
                raise CommandError(f"{output} is also the output of {first_place}")
            first_places[output.resolve()] = place
            options.inputs.protect_from(output)
            if not options.force and journal.is_foreign(output):
                raise CommandError(f"{output} exists, and is not as batch wrote it; --force replaces it")


def _text(values: dict[str, Any], folder: Path, encoding: str | None, language: str | None) -> str:
    if ("text" in values) == ("text_file" in values):
        raise CommandError("give exactly one of text and text_file")
    if "text" in values:
        return string_at(values, "text")
    content = read_text(path := folder / string_at(values, "text_file"), encoding)
    words = words_of_subtitles(content, path, language)
    return prose_of(content, path.suffix).strip() if words is None else words


def _output(values: dict[str, Any], number: int, folder: Path, options: BatchOptions) -> Path:
    if "output" in values and (options.output_dir or options.joined_output):
        raise CommandError("output cannot be given with --output-dir or --concat")
    if options.joined_output:
        return options.joined_output
    if options.output_dir:
        prefix = f"{options.output_prefix}-" if options.output_prefix else ""
        return options.output_dir / f"{prefix}{number:04}.{options.extension}"
    if "output" not in values:
        raise CommandError("give an output, or use --output-dir or --concat")
    return folder / string_at(values, "output")
