"""Joins a subtitle file, its cue sheet and the command line's controls into the cues to speak."""

import math
import re
from bisect import bisect_right
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from indextts_protocol.text.markup import has_words

from ..console import note, warn
from ..errors import CommandError
from ..files.user_paths import Inputs
from .cues import MAX_HOURS, Selection, read_cues
from .directions import KEYS, check_keys, row_controls, string_at
from .rows import Problems, Row, csv_rows, json_rows
from .speakers import read_option, speaker_key
from .subtitles.cue import Cue
from .subtitles.sentences import ends_sentence, joined_sentence
from .utterances import Utterance

OWN_KEYS = ("cue", "speaker", "text", "notes")
NOTES = re.compile(r"\[[^\[\]]*\]|\([^()]*\)|（[^（）]*）|【[^【】]*】|[♪♫][^♪♫]*(?:[♪♫]|$)")
LABEL = re.compile(r"([^:：]{1,40})[:：]\s*")
BREATH_SECONDS = 0.1  # A cue that runs on still ends this long before the next.
# The parts of a sentence are joined only within these bounds, as one take follows no times inside it.
JOINED_GAP_SECONDS = 1
JOINED_SECONDS = 20


@dataclass(frozen=True)
class DubOptions:
    """What the command line says about every cue."""

    controls: dict[str, Any]
    text_encoding: str | None
    sheet: Path | None
    retakes: list[str]
    speakers: list[str]  # Each is NAME=VOICE.
    start: float | None
    run_on_seconds: float
    skip_notes: bool
    max_speed: float
    inputs: Inputs
    join_sentences: bool = False
    all_languages: bool = False
    styles: tuple[str, ...] = ()


@dataclass(eq=False, kw_only=True)
class SpokenCue(Utterance):
    """A cue that has words, with the controls that its speaker and its row of the sheet give it."""

    cue: Cue
    seconds: float  # This is the time that it may take.


class Sheet:
    """Holds the rows that direct one cue, and those that direct all of a speaker's cues."""

    def __init__(self, cues: list[Cue], options: DubOptions, problems: Problems) -> None:
        self._cues = defaultdict(list)
        for cue in cues:
            self._cues[cue.name.lstrip("0")].append(cue)
        self.of_cue: dict[Cue, Row] = {}
        self.of_speaker: dict[str, tuple[Row, Path]] = {}  # Each has the folder that its paths start from.
        for option in options.speakers:
            name, voice = read_option(option)
            row = Row(f"--speaker {option}", {"voice": voice} if voice else {})
            self.of_speaker[speaker_key(name)] = row, Path()
        if sheet := options.sheet:
            if sheet.suffix.lower() in (".jsonl", ".json", ".ndjson"):
                rows = json_rows(sheet, options.text_encoding, problems)
            else:
                rows = csv_rows(sheet, options.text_encoding, problems, OWN_KEYS[:2], (*OWN_KEYS, *KEYS))
            for row in rows:
                with problems.at(row.place):
                    self._add(row, sheet.parent)
            if not self.of_cue and not self.of_speaker:
                warn(f"{sheet} directs no cue")

    def find(self, name: Any) -> Cue:
        # A spreadsheet drops the leading zeros of a number, and may write 7 as 7.0.
        found = self._cues[re.sub(r"[.,]00?$", "", str(name).strip()).lstrip("0")]
        found = [cue for cue in found if not cue.left_out] or found[:1]  # Two languages may share numbers.
        if not found:
            raise CommandError(f"there is no cue {name!r}")
        if len(found) > 1:
            raise CommandError(f"two cues are called {name!r}, at {found[0].place} and {found[1].place}")
        return found[0]

    def _add(self, row: Row, folder: Path) -> None:
        check_keys(row.values, OWN_KEYS)
        if "cue" in row.values:
            cue = self.find(row.values["cue"])
            name, earlier = f"cue {cue.name}", self.of_cue.setdefault(cue, row)
        elif "speaker" in row.values and "text" not in row.values:
            name = string_at(row.values, "speaker")
            earlier, _ = self.of_speaker.setdefault(speaker_key(name), (row, folder))
        else:
            raise CommandError("cue must give the cue's number or identifier")
        if earlier is not row:
            raise CommandError(f"{name} is also at {earlier.place}")


def read_spoken_cues(subtitles: Path, options: DubOptions) -> tuple[list[SpokenCue], float]:
    """Returns the cues that have words, and the end of the last cue, spoken or not."""
    problems = Problems()
    selection = Selection(options.controls.get("lang"), options.all_languages, options.styles)
    cues = read_cues(subtitles, options.text_encoding, problems, options.start, selection)
    problems.check()
    sheet = Sheet(cues, options, problems)
    for row, folder in sheet.of_speaker.values():  # A clip is the user's, even if no cue has its speaker.
        with suppress(CommandError):
            options.inputs.add_clips(row_controls(row.values, options.controls, folder))
    retaken = set()
    for name in options.retakes:
        with problems.at("--retake"):
            if (cue := sheet.find(name)).left_out:
                raise CommandError(f"cue {cue.name} {cue.left_out}")
            retaken.add(cue)

    spoken = []
    for cue in cues:
        row = sheet.of_cue.get(cue, Row(cue.place, {}))
        if cue.left_out:
            if row.values:
                warn(f"{row.place}: cue {cue.name} {cue.left_out}, so this row directs nothing")
            continue
        with problems.at(row.place):
            line = _direct(cue, row, sheet, options)
            options.inputs.add_clips(line.controls)
            line.retake = cue in retaken
            if line.retake and line.has_own_seed:
                raise CommandError(f"cue {cue.name} has its seed here; change that in place of --retake")
            if has_words(line.text):
                line.check()
                spoken.append(line)
            elif cue.end > cue.start and not options.skip_notes:
                warn(f"{cue.place}: cue {cue.name} has no words, and stays silent")
    problems.check()
    if not spoken:
        raise CommandError(f"no cue of {subtitles} has words")
    _report_speakers(spoken, sheet)
    if options.join_sentences:
        spoken = _joined_sentences(spoken)
    if options.run_on_seconds:
        _let_run_on(spoken, options.run_on_seconds)
    for line in spoken:
        line.fit = line.seconds, options.max_speed
    return spoken, max(cue.end for cue in cues)


def _direct(cue: Cue, row: Row, sheet: Sheet, options: DubOptions) -> SpokenCue:
    shown = "\n".join(cue.lines)
    text = _without_labels(cue, NOTES.sub(" ", shown) if options.skip_notes else shown, sheet)
    if "speaker" in row.values:
        cue.speakers = [string_at(row.values, "speaker")]
    controls = options.controls
    if cue.speakers and (direction := sheet.of_speaker.get(speaker_key(cue.speakers[0]))):
        controls = row_controls(direction[0].values, controls, direction[1])
        if len(set(cue.speakers)) > 1:
            warn(f"{cue.place}: cue {cue.name} has several speakers, and {cue.speakers[0]} says it all")
    return SpokenCue(
        place=f"{cue.place} (cue {cue.name})",
        text=string_at(row.values, "text") if "text" in row.values else text,
        controls=row_controls(row.values, controls, options.sheet.parent if options.sheet else Path()),
        name=cue.name,
        title=f"Cue {cue.name}",
        label=f"{cue.start:.3f}",
        cue=cue,
        seconds=round(cue.end - cue.start, 3),
        has_own_seed="seed" in row.values,
    )


def _without_labels(cue: Cue, shown: str, sheet: Sheet) -> str:
    """SRT has no field for the speaker, so a name that was given a voice may stand before a line's words."""
    said: list[str] = []
    for line in shown.split("\n"):
        label = LABEL.match(line := " ".join(line.split()))
        if label and speaker_key(label[1]) in sheet.of_speaker and (not said or ends_sentence(said[-1])):
            name, line = label[1].strip(), line[label.end() :]
            if not said:
                cue.speakers = [name]
            elif speaker_key(name) not in map(speaker_key, cue.speakers[:1]):
                warn(f"{cue.place}: {name} speaks later in cue {cue.name}, but the cue has only one voice")
        said += filter(None, [line])
    return " ".join(said)


def _report_speakers(spoken: list[SpokenCue], sheet: Sheet) -> None:
    found = {speaker_key(name) for line in spoken for name in line.cue.speakers}
    for name, (row, _) in sheet.of_speaker.items():
        if name not in found:
            warn(f"{row.place}: no cue has this speaker")
    voiceless = [
        line.cue.speakers[0]
        for line in spoken
        if line.cue.speakers
        and speaker_key(line.cue.speakers[0]) not in sheet.of_speaker
        and "voice" not in sheet.of_cue.get(line.cue, Row("", {})).values
    ]
    if voiceless:
        note(f"--speaker NAME=VOICE can give a voice to {', '.join(dict.fromkeys(voiceless))}")


def _joined_sentences(spoken: list[SpokenCue]) -> list[SpokenCue]:
    """Gives the first cue of each sentence the words and the time of those that go on with it."""
    sentences: list[SpokenCue] = []
    for line in sorted(spoken, key=lambda line: line.cue.start):
        first = sentences[-1] if sentences else None
        if first and _may_join(first, line) and (text := joined_sentence(first.text, line.text)):
            first.text, first.cue.end, first.retake = text, line.cue.end, first.retake or line.retake
            first.seconds = round(first.cue.end - first.cue.start, 3)
        else:
            sentences.append(line)
    return sentences


def _may_join(first: SpokenCue, line: SpokenCue) -> bool:
    # A seed in the sheet's row for the first cue is the whole sentence's.
    controls = line.controls if line.has_own_seed else line.controls | {"seed": first.controls.get("seed")}
    return (
        line.cue.speakers in ([], first.cue.speakers)
        and {"seed": None} | first.controls == controls
        and not (line.retake and first.has_own_seed)
        and abs(line.cue.start - first.cue.end) <= JOINED_GAP_SECONDS
        and first.cue.end < line.cue.end <= first.cue.start + JOINED_SECONDS
    )


def _let_run_on(spoken: list[SpokenCue], most_seconds: float) -> None:
    starts = [*sorted(line.cue.start for line in spoken), math.inf]
    for line in spoken:
        cue = line.cue
        next_start = starts[bisect_right(starts, cue.start)]
        end = min(next_start - BREATH_SECONDS, cue.end + most_seconds, MAX_HOURS * 3600)
        line.seconds = max(line.seconds, round(end - cue.start, 3))
