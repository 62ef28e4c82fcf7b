"""Reads a list of sentences in the format of the Seed-TTS evaluation."""

from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path

from indextts_protocol.text.markup import has_words

from ..errors import CommandError, Exit
from ..files.text_files import read_text

# The number of fields in a line decides what they are. IndexTTS needs no transcript of the voice.
FIELDS = {
    2: ["name", "text"],
    3: ["name", "text", "voice"],
    4: ["name", "transcript", "voice", "text"],
    5: ["name", "transcript", "voice", "text", "recording"],
}


@dataclass(frozen=True)
class Case:
    """One sentence of the list. `recording` is a person saying the same text, to compare with."""

    name: str
    text: str
    voice: Path | None = None
    recording: Path | None = None
    language: str | None = None  # A fine-tune reads the text in this, where a script would not tell it.


def read_cases(
    path: Path, voices: list[Path], encoding: str | None = None, limit: int | None = None
) -> list[Case]:
    """Reads the list, and gives `voices` in turn to the lines that name none."""
    lines = [(n, line) for n, line in enumerate(read_text(path, encoding).splitlines(), 1) if line.strip()]
    if not lines:
        raise CommandError(f"{path} has no sentences")
    cases = [_case(line, path.parent, f"{path}, line {number}") for number, line in lines[:limit]]
    turns = cycle(voices or [None])
    return [case if case.voice else replace(case, voice=next(turns)) for case in cases]


def _case(line: str, folder: Path, place: str) -> Case:
    parts = [part.strip() for part in line.split("|")]
    if len(parts) not in FIELDS:
        raise CommandError(f"{place}: a line has 2 to 5 fields, as in ID|TEXT|CLIP; this has {len(parts)}")
    fields = dict(zip(FIELDS[len(parts)], parts, strict=True))
    if not has_words(fields["text"]):
        raise CommandError(f"{place}: there is nothing to speak")
    clips = {role: folder / fields[role] for role in ("voice", "recording") if fields.get(role)}
    for clip in clips.values():
        if not clip.is_file():
            raise CommandError(f"{place}: there is no audio file {clip}", Exit.MISSING)
    return Case(fields["name"], fields["text"], clips.get("voice"), clips.get("recording"))
