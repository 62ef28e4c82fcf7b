"""The `dub` command, which speaks subtitles into one track with each cue on time."""

import asyncio
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from indextts_client import AsyncClient, InvalidRequest, Speech
from indextts_client.audio.formats import MODEL_RATE, AudioFormat
from indextts_client.audio.writer import encode_into
from indextts_client.captions.subtitles import timestamp
from indextts_client.captions.timeline import Timeline, words_path
from indextts_client.controls import MIN_DURATION_FACTOR
from indextts_client.files import write_whole, writing_whole

from ..bulk.cue_sheet import DubOptions, SpokenCue, read_spoken_cues
from ..bulk.fingerprints import digest, fingerprints
from ..bulk.mixing import Track
from ..bulk.numbered_cues import timecode
from ..bulk.planning import Planner, has_what_is_asked
from ..bulk.resume import Takes, takes_folder
from ..bulk.utterances import speak_all
from ..console import warn
from ..errors import CommandError, Exit
from .arguments import controls_of, output_format, run_with_client

SPARE_SECONDS = 0.2  # A hurried take is eased only if its cue has gained more time than this.


def run(arguments: Namespace) -> None:
    if not 1 <= arguments.max_speed <= 1 / MIN_DURATION_FACTOR:
        raise CommandError(f"--max-speed must be 1 to {1 / MIN_DURATION_FACTOR:g}")
    audio_format = output_format(arguments, arguments.output)
    if not arguments.run_on >= 0:
        raise CommandError("--run-on must be 0 or more seconds")
    options = DubOptions(
        controls=controls_of(arguments),
        text_encoding=arguments.text_encoding,
        sheet=arguments.sheet,
        retakes=arguments.retake,
        speakers=arguments.speaker,
        start=timecode(arguments.start) if arguments.start else None,
        run_on_seconds=arguments.run_on,
        skip_notes=arguments.skip_notes,
    )
    lines, end = read_spoken_cues(arguments.file, options)
    run_with_client(arguments, lambda client: Dub(client, arguments, audio_format).run(lines, end))


class Dub:
    """Speaks the cues that have no take yet, and mixes all takes into the track."""

    def __init__(self, client: AsyncClient, arguments: Namespace, audio_format: AudioFormat) -> None:
        self._client = client
        self._arguments = arguments
        self._format = audio_format
        self._takes = Takes(takes_folder(arguments.output))
        self._planner = Planner(client, arguments.force)
        self._fitted_keys: dict[str, str] = {}  # By fingerprint, this names a take made for the cue's time.

    async def run(self, lines: list[SpokenCue], end: float) -> None:
        for line, request in zip(lines, await fingerprints(self._client, lines), strict=True):
            line.fingerprint = digest(request, line.has_own_seed)
            fitted = digest(request, line.seconds, self._arguments.max_speed, line.has_own_seed)
            self._fitted_keys[line.fingerprint] = fitted
        left = await self._planner.to_speak(lines, self._is_kept, lambda _: self._takes)
        kept = f"{len(lines) - len(left)} of {len(lines)} cues were done already"
        if self._arguments.dry_run:
            print(f"No mistakes. {len(left)} to speak; {kept}")
            return
        await speak_all(left, self._take, self._arguments.concurrency)
        track = Track([(line.cue.start, self._key(line)) for line in lines], self._takes, end)
        with writing_whole(self._arguments.output) as file:
            encode_into(file, track.blocks(), MODEL_RATE, self._format)
        print(f"Wrote {self._arguments.output}: {track.seconds:.1f} s. Spoke {len(left)}; {kept}")
        if self._arguments.word_timestamps:
            timeline = Timeline()
            for line in lines:
                timeline.add(self._takes.require(self._key(line)).details, line.cue.start, gap="\n\n")
            write_whole(words_path(self._arguments.output), timeline.words())
        _report((line, self._takes.require(self._key(line))) for line in lines)

    def _key(self, line: SpokenCue) -> str:
        record = self._takes.latest(line)
        return record.key if record else self._fitted_keys[line.fingerprint]

    def _is_kept(self, line: SpokenCue) -> bool:
        """Tells whether a take stays. One made for other times must fit, and not be hurried needlessly."""
        take = self._takes.load(self._key(line))
        if take is None or not has_what_is_asked(line, take):
            return False
        if self._key(line) == self._fitted_keys[line.fingerprint]:
            return True
        pace = take.details.get("duration_factor", take.details.get("hurried_to"))
        has_spare_time = line.seconds - take.seconds > SPARE_SECONDS
        if pace is not None and (has_spare_time or pace * self._arguments.max_speed < 1):
            return False
        return not _overrun(line, take)

    async def _take(self, line: SpokenCue) -> None:
        speech = await self._client.speak(line.text, **line.controls)
        if _overrun(line, speech):
            speech = await self._hurried(line, speech)
        for warning in speech.warnings:
            warn(f"{line.place}: {warning}")
        if line.retake and line.earlier_seed is not None:
            print(f"Cue {line.cue.name} now has seed {speech.seed}; it had {line.earlier_seed}")
        record = await self._planner.record_of(line, self._fitted_keys[line.fingerprint], speech)
        await asyncio.to_thread(self._takes.save, record, speech)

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
