"""Reads a subtitle file into cues that hold the words to speak, and who speaks them."""

import html
import re
from itertools import pairwise
from pathlib import Path

import pysubs2

from ..console import note
from ..errors import CommandError
from ..files.text_files import read_text
from .numbered_cues import Cue, find_cues
from .rows import Problems

OTHER_FORMAT = re.compile(
    r"^\[(?:Script Info|Events)\]|www\.w3\.org/ns/ttml|<SAMI>", re.IGNORECASE | re.MULTILINE
)
VOICE_TAG = re.compile(r"<v(?:\.[^\s>]*)?\s+([^<>]+)>")
RUBY = re.compile(r"<rt\b.*?(?:</rt>|(?=</ruby>))", re.IGNORECASE)
LINE_BREAK = re.compile(r"(?i:<br\s*/?>)|\\N")
HARD_SPACE = re.compile(r"(?<!:)\\h")  # After a colon it is a path's.
# Only styling is matched. The server's own <break/> and <word|reading> pass, as does "a < b".
TAG = re.compile(
    r"""
    </? (?: [bisuvc] | font | span | lang | ruby | rb | em | strong | su[bp] | small | big )
        (?: [.\s] [^<>|]* )? >
    | < \s* /? \s* [bisu] \s* >    # Machine translation puts spaces into tags.
    | < [\d:.]+ >           # WebVTT's timestamps
    | \{ \\ [^{}]* \}       # SubStation's overrides, such as {\an8}
    | \{ /? [biu] \}
    """,
    re.IGNORECASE | re.VERBOSE,
)
DIALOGUE_DASH = re.compile(r"^[-–—]\s*(?![\d\s])|^[-–—]\s+")  # A minus sign before a digit stays.
MAX_HOURS = 6
PROGRAMME_START = 10 * 3600  # Broadcasters' timecodes start here.
TOUCHING_SECONDS = 0.1


def read_cues(path: Path, encoding: str | None, problems: Problems, start: float | None = None) -> list[Cue]:
    """Reads a subtitle file's cues. `start` is the timecode of the track's first moment."""
    text = read_text(path, encoding)
    cues = _library_cues(text, path) if OTHER_FORMAT.search(text) else find_cues(text, path, problems)
    for cue in cues:
        marked = "\n".join(cue.lines)
        cue.speakers += [html.unescape(name).strip() for name in VOICE_TAG.findall(marked)]
        plain = HARD_SPACE.sub(" ", LINE_BREAK.sub("\n", TAG.sub("", RUBY.sub("", marked))))
        lines = (html.unescape(DIALOGUE_DASH.sub("", line.strip())) for line in plain.split("\n"))
        cue.lines = [line for line in lines if line.strip()]
    cues = _without_rolling(cues)

    if start is None and min((cue.start for cue in cues if cue.lines), default=0) >= PROGRAMME_START:
        note(f"{path} is taken to start at 10:00:00; --start names another time")
        start = PROGRAMME_START
    for cue in cues:
        cue.start, cue.end = cue.start - (start or 0), cue.end - (start or 0)
        if cue.lines and cue.end <= cue.start:
            problems.add(cue.place, "the cue must end after it starts")
        elif cue.lines and cue.start < 0:
            problems.add(cue.place, "the cue starts before the track does, which is at 0 or at --start")
        elif cue.end > MAX_HOURS * 3600:
            limit = f"a track may last at most {MAX_HOURS} hours"
            problems.add(cue.place, f"{limit}; --start names its first timecode")
    return cues


def _library_cues(text: str, path: Path) -> list[Cue]:
    """Reads ASS, SSA, TTML and SAMI, whose cues have no numbers, and so are named by their position."""
    try:
        events = pysubs2.SSAFile.from_string(text.lstrip(), "ass" if path.suffix.lower() == ".ass" else None)
    except Exception as error:  # The library lets the errors of its parsers through.
        raise CommandError(f"{path} cannot be read as subtitles: {error}") from None
    # An effect draws the same words several times, in layers.
    spoken = {(each.start, each.end, each.plaintext): each for each in events if each.is_text}
    if not spoken:
        raise CommandError(f"{path} has no cues")
    cues = []
    for number, ((start, end, words), event) in enumerate(spoken.items(), 1):
        speakers = [event.name] if event.name else []
        cues.append(Cue(str(number), f"{path}, event {number}", start / 1000, end / 1000, [words], speakers))
    return cues


def _without_rolling(cues: list[Cue]) -> list[Cue]:
    """Keeps each line only where it is new, as automatic captions show it again beside the next."""
    repeated = [0, *(_repeated_lines(before, cue) for before, cue in pairwise(cues))]
    if 2 * sum(map(bool, repeated)) < len(cues):
        return cues
    for cue, count in zip(cues, repeated, strict=False):
        cue.lines = cue.lines[count:]
    return [cue for cue in cues if cue.lines]


def _repeated_lines(before: Cue, cue: Cue) -> int:
    if cue.start - before.end > TOUCHING_SECONDS:
        return 0
    # A cue that only repeats the one before, and lasts long enough to be read, is said again.
    most = len(cue.lines) if cue.end - cue.start < TOUCHING_SECONDS else len(cue.lines) - 1
    return max((n for n in range(1, most + 1) if before.lines[-n:] == cue.lines[:n]), default=0)
