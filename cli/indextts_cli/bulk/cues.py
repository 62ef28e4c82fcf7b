"""Reads a subtitle file into cues that hold the words to speak, and who speaks them."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ..console import note, warn
from ..errors import CommandError
from ..files.text_files import read_text
from .rows import Problems
from .subtitles import numbered
from .subtitles.cue import Cue
from .subtitles.languages import keep_one_language
from .subtitles.lrc import read_lrc
from .subtitles.repeats import drop_repeats
from .subtitles.sami import read_sami
from .subtitles.sentences import joined_sentence
from .subtitles.styling import strip_styling
from .subtitles.substation import read_substation
from .subtitles.ttml import read_ttml

Reader = Callable[[str, Path, Problems], list[Cue]]
XML_PROLOGUE = r"(?:<\?[^>]*>\s*|<!--.*?-->\s*|<!DOCTYPE[^>]*>\s*)*+"
# A format is known by how its text starts, as files are often renamed, and failing that by its suffix.
READER_OF_START: dict[str, Reader] = {
    rf"(?-i:WEBVTT)|(?:\d+\s+)?{numbered.TIMES.pattern}": numbered.read_numbered,
    r"(?:;[^\n]*\s*)*+\[(?:Script Info|V4\+? Styles|Events)\]": read_substation,
    rf"{XML_PROLOGUE}<(?:\w+:)?tt(?:\s|>\s*<)": read_ttml,
    rf"{XML_PROLOGUE}<SAMI[\s>]": read_sami,
    numbered.SBV_TIMES.pattern: numbered.read_sbv,
}
READER_OF_SUFFIX: dict[str, Reader] = {
    **dict.fromkeys([".srt", ".vtt"], numbered.read_numbered),
    **dict.fromkeys([".ass", ".ssa"], read_substation),
    **dict.fromkeys([".ttml", ".dfxp", ".itt"], read_ttml),
    **dict.fromkeys([".smi", ".sami"], read_sami),
    ".sbv": numbered.read_sbv,
    ".lrc": read_lrc,  # Its text is no sign of it, as a timetable may look the same.
}
MAX_HOURS = 6
PROGRAMME_START = 10 * 3600  # Broadcasters' timecodes start here.
# A cue with no end gets the time for slow speech. Bytes of UTF-8 measure that about equally in every script.
ENDLESS_BYTES_PER_SECOND = 8
PARAGRAPH_SECONDS = 2  # In a text made of cues, such a silence ends a sentence that has no mark.


@dataclass(frozen=True)
class Selection:
    """Says which of a file's lines are wanted."""

    language: str | None = None
    all_languages: bool = False
    styles: tuple[str, ...] = ()


def read_cues(
    path: Path,
    encoding: str | None,
    problems: Problems,
    start: float | None = None,
    selection: Selection | None = None,
) -> list[Cue]:
    """Reads a subtitle file's cues. `start` is the timecode of the track's first moment."""
    content = read_text(path, encoding)
    reader = _reader_of(content, path) or numbered.read_numbered
    cues = _cues(reader, content, path, problems, selection or Selection())
    if start is None and min((cue.start for cue in cues if cue.lines), default=0) >= PROGRAMME_START:
        note(f"{path} is taken to start at 10:00:00; --start names another time")
        start = PROGRAMME_START
    for cue in cues:
        cue.start, cue.end = cue.start - (start or 0), cue.end - (start or 0)
        if cue.lines and cue.start < 0:
            problems.add(cue.place, "the cue starts before the track does, which is at 0 or at --start")
        elif cue.end > MAX_HOURS * 3600:
            limit = f"a track may last at most {MAX_HOURS} hours"
            problems.add(cue.place, f"{limit}; --start names its first timecode")
    return cues


def words_of_subtitles(content: str, path: Path, language: str | None) -> str | None:
    """Returns the words alone if the text is that of a subtitle file, and otherwise None."""
    reader = _reader_of(content, path)
    if not reader or (reader is numbered.read_numbered and "-->" not in content):  # That is only misnamed.
        return None
    cues = _cues(reader, content, path, problems := Problems(), Selection(language))
    problems.check()
    paragraphs: list[str] = []
    end = -math.inf
    for cue in sorted((cue for cue in cues if cue.lines), key=lambda cue: cue.start):
        if cue.start - end < PARAGRAPH_SECONDS and (joined := joined_sentence(paragraphs[-1], cue.text)):
            paragraphs[-1] = joined
        else:
            paragraphs.append(cue.text)
        end = cue.end
    return "\n\n".join(paragraphs)


def _reader_of(content: str, path: Path) -> Reader | None:
    content, flags = content.lstrip(), re.IGNORECASE | re.DOTALL | re.MULTILINE
    known = (reader for start, reader in READER_OF_START.items() if re.match(start, content, flags))
    return next(known, READER_OF_SUFFIX.get(path.suffix.lower()))


def _cues(reader: Reader, content: str, path: Path, problems: Problems, selection: Selection) -> list[Cue]:
    cues = reader(content, path, problems)
    if not cues:
        problems.check()
        raise CommandError(f"{path} has no cues")
    for cue in cues:
        strip_styling(cue)
        if cue.end == math.inf:
            cue.end = cue.start + 1 + len(cue.text.encode()) / ENDLESS_BYTES_PER_SECOND
        if cue.lines and cue.end < cue.start:
            problems.add(cue.place, "the cue must end after it starts")
        elif cue.lines and cue.end == cue.start:
            warn(f"{cue.place}: cue {cue.name} ends as it starts, so no player shows it, and it is left out")
            cue.leave_out("ends as it starts")
    if selection.styles:
        _keep_styles(cues, selection.styles, path)
    if not selection.all_languages:
        keep_one_language(cues, selection.language, path)
    drop_repeats(cues)
    return cues


def _keep_styles(cues: list[Cue], styles: tuple[str, ...], path: Path) -> None:
    found = {style.casefold(): style for cue in cues for style in (cue.style, *cue.other_styles) if style}
    for style in styles:
        if style.casefold() not in found:
            raise CommandError(f"{path} has no style {style!r}; it has {', '.join(found.values()) or 'none'}")
    wanted = {style.casefold() for style in styles}
    for cue in cues:
        if wanted.isdisjoint(map(str.casefold, (cue.style, *cue.other_styles))):
            cue.leave_out("has another style")
