"""The `dub` command, which speaks subtitles into one track with each cue on time."""

import shutil
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from indextts_client import AsyncClient, InvalidRequest, Speech
from indextts_client.audio.formats import MODEL_RATE, AudioFormat
from indextts_client.audio.writer import encode_into
from indextts_client.captions.subtitles import timestamp
from indextts_client.captions.timeline import Timeline, words_path
from indextts_client.controls import MIN_DURATION_FACTOR
from indextts_client.files import writing_whole

from ..bulk.cue_sheet import DubOptions, SpokenCue, read_spoken_cues
from ..bulk.subtitles.cue import timecode
from ..console import note
from ..errors import CommandError, Exit
from ..files.journal import Journal, sha256_of
from ..files.side_files import delete_outdated_word_times
from ..takes.mixing import Track
from ..takes.old_takes import has_old_takes
from ..takes.parts import Part
from ..takes.places import Places, track_folder
from ..takes.planning import Plan
from ..takes.store import Take
from .arguments import controls_of, inputs_of, output_format, run_with_client

SPARE_SECONDS = 0.2  # A hurried take is eased only if its cue has gained more time than this.


def run(arguments: Namespace) -> None:
    if not 1 <= arguments.max_speed <= 1 / MIN_DURATION_FACTOR:
        raise CommandError(f"--max-speed must be 1 to {1 / MIN_DURATION_FACTOR:g}")
    audio_format = output_format(arguments, arguments.output)
    if not arguments.run_on >= 0:
        raise CommandError("--run-on must be 0 or more seconds")
    controls = controls_of(arguments)
    options = DubOptions(
        controls=controls,
        text_encoding=arguments.text_encoding,
        sheet=arguments.sheet,
        retakes=arguments.retake,
        speakers=arguments.speaker,
        start=timecode(arguments.start) if arguments.start else None,
        run_on_seconds=arguments.run_on,
        skip_notes=arguments.skip_notes,
        max_speed=arguments.max_speed,
        inputs=inputs_of(arguments, controls),
        join_sentences=arguments.join_sentences,
        all_languages=arguments.all_languages,
        styles=tuple(arguments.style),
    )
    lines, end = read_spoken_cues(arguments.file, options)
    options.inputs.protect_from(*_outputs(arguments))
    dub = Dub(arguments, audio_format)
    run_with_client(arguments, lambda client: dub.run(client, lines, end))


def _outputs(arguments: Namespace) -> list[Path]:
    return [arguments.output, *[words_path(arguments.output)] * bool(arguments.word_timestamps)]


class Dub:
    """Speaks the cues that have no take yet, and mixes all takes into the track."""

    def __init__(self, arguments: Namespace, audio_format: AudioFormat) -> None:
        self._arguments, self._format, self._journal = arguments, audio_format, Journal()
        self._places = Places(arguments.file, [arguments.output], True, arguments.takes, self._journal)
        self._unvouched = (
            [] if arguments.force else list(filter(self._journal.is_foreign, _outputs(arguments)))
        )
        for path in self._unvouched:
            # Before 0.3.0 `dub` kept no journal, so a file beside takes of that time may well be its own.
            if self._journal.takes_of(path) or not has_old_takes(track_folder(arguments.output)):
                raise CommandError(f"{path} exists, and is not as dub wrote it; --force replaces it")

    async def run(self, client: AsyncClient, lines: list[SpokenCue], end: float) -> None:
        self._client, self._plan = client, Plan[SpokenCue](client, self._arguments, self._places)
        await self._plan.make(lines, self._suits)
        left = [part for part in self._plan.parts if not part.take]
        self._plan.explain(left)
        kept = f"{len(lines) - len(left)} of {len(lines)} cues were done already"
        if self._arguments.dry_run:
            print(f"No mistakes. {len(left)} to speak; {kept}")
            return
        self._plan.store(left)
        await self._plan.speak(left, self._speak)
        seconds = self._write(end)
        print(f"Wrote {self._arguments.output}: {seconds:.1f} s. Spoke {len(left)}; {kept}")
        _report((part.line, self._plan.takes.require(part.key)) for part in self._plan.parts)

    def _write(self, end: float) -> float:
        output, parts, takes = self._arguments.output, self._plan.parts, self._plan.takes
        copies = {path: self._set_aside(path) for path in self._unvouched}
        track = Track([(part.line.cue.start, part.key) for part in parts], takes, end)
        with self._journal.writing(output, [""]) as file:
            encode_into(file, track.blocks(), MODEL_RATE, self._format)
        if self._arguments.word_timestamps:
            self._journal.write(words_path(output), self._timeline().words(), [""])
        elif words_path(output).exists():
            delete_outdated_word_times(output, self._timeline(), self._journal)
        for path, copy in copies.items():
            if sha256_of(path) == sha256_of(copy):
                copy.unlink()
            else:
                note(f"no journal said that dub wrote the earlier {path}, so it is kept as {copy}")
        return track.seconds

    def _timeline(self) -> Timeline:
        timeline = Timeline()
        for part in self._plan.parts:
            timeline.add(self._plan.takes.require(part.key).details, part.line.cue.start, gap="\n\n")
        return timeline

    def _set_aside(self, path: Path) -> Path:
        copy = self._plan.takes.home / f"replaced-{sha256_of(path)[:8]}-{path.name}"
        with path.open("rb") as source, writing_whole(copy) as file:
            shutil.copyfileobj(source, file)
        return copy

    def _suits(self, line: SpokenCue, take: Take, speech: Speech) -> bool:
        """A take that was made for other times must fit, and not be hurried needlessly."""
        if take.fit == line.fit:
            return True
        pace = speech.details.get("duration_factor", speech.details.get("hurried_to"))
        has_spare_time = line.seconds - speech.seconds > SPARE_SECONDS
        if pace is not None and (has_spare_time or pace * self._arguments.max_speed < 1):
            return False
        return not _overrun(line, speech)

    async def _speak(self, part: Part[SpokenCue]) -> None:
        line = part.line
        speech = await self._client.speak(line.text, **line.controls)
        if _overrun(line, speech):
            await self._plan.keep(part, await self._hurried(line, speech), line.fit)
        else:
            await self._plan.keep(part, speech)

    async def _hurried(self, line: SpokenCue, natural: Speech) -> Speech:
        """Speaks the same codes again, at the pace that fills the cue or else at the fastest allowed."""
        controls: dict[str, Any] = line.controls | {"seed": natural.seed}
        pace = controls.pop("duration_factor", 1)
        fastest = 1 / self._arguments.max_speed
        spoken = sum(segment.end - segment.start for segment in natural.segments)
        pauses = natural.seconds - spoken
        if spoken * fastest / pace + pauses <= line.seconds:
            try:
                return await self._client.speak(line.text, target_seconds=line.seconds, **controls)
            except InvalidRequest as error:  # Near the limit, rounding to whole frames can rule it out.
                if error.input_name != "target_seconds":
                    raise
        if pace <= fastest:
            return natural
        speech = await self._client.speak(line.text, duration_factor=fastest, **controls)
        return replace(speech, details=speech.details | {"hurried_to": fastest})


def _overrun(line: SpokenCue, speech: Speech) -> float:
    """Returns the seconds by which the speech outlasts its cue, to the millisecond as in subtitles."""
    return max(0, round(speech.seconds - line.seconds, 3))


def _report(takes: Iterable[tuple[SpokenCue, Speech]]) -> None:
    speeds, late = [], []
    for line, speech in takes:
        if "duration_factor" in speech.details:
            speeds.append((1 / speech.details["duration_factor"], line.cue.name))
        if overrun := _overrun(line, speech):
            late.append(
                f"{line.place}, at {timestamp(line.cue.start)}, "
                f"is {overrun:.2f} s too long for its {line.seconds:.2f} s"
            )
    if speeds:
        speed, name = max(speeds, key=lambda fitted: fitted[0])
        print(f"Hurried {len(speeds)} to fit; the fastest is cue {name}, at {speed:.2f} times")
    if late:
        heading = "these cues cannot fit, and run past their end; shorten their text or give them more time"
        raise CommandError("\n  ".join([heading, *late]), Exit.OVERRUN)
