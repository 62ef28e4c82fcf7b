"""The dub command."""

import asyncio
from argparse import Namespace
from typing import Any

import numpy as np

from ..async_client import AsyncClient
from ..audio.formats import AudioFormat
from ..audio.writer import encode
from ..controls import MIN_DURATION_FACTOR
from ..errors import CommandError, Exit, InvalidRequest
from ..files import write_whole
from ..results import Speech
from ..scripts.cue_sheet import Part, read_parts
from ..scripts.progress import Takes
from ..scripts.utterances import digest, fingerprints, speak_all, with_client
from ..subtitles import timestamp
from .arguments import output_format, warn


def run(arguments: Namespace) -> None:
    if not 1 <= arguments.max_speed <= 1 / MIN_DURATION_FACTOR:
        raise CommandError(f"--max-speed must be 1 to {1 / MIN_DURATION_FACTOR:g}")
    audio_format = output_format(arguments, arguments.output)
    parts, end = read_parts(arguments)
    with_client(arguments, lambda client: Dub(client, arguments, audio_format).run(parts, end))


class Dub:
    def __init__(self, client: AsyncClient, arguments: Namespace, audio_format: AudioFormat) -> None:
        self._client, self._arguments, self._format = client, arguments, audio_format
        self._takes = Takes(arguments.output)

    async def run(self, parts: list[Part], end: float) -> None:
        for part, fingerprint in zip(parts, await fingerprints(self._client, parts), strict=True):
            part.fingerprint = digest(fingerprint, part.slot, self._arguments.max_speed, part.has_own_seed)
        left = [part for part in parts if part.retake or not self._takes.load(part.fingerprint)]
        kept = f"{len(parts) - len(left)} of {len(parts)} cues were done already"
        if self._arguments.dry_run:
            print(f"No mistakes. {len(left)} to speak; {kept}")
            return
        await speak_all(left, self._take, self._arguments.concurrency)
        takes = [(part, self._takes.require(part.fingerprint)) for part in parts]
        track, rate = mix([(part.cue.start, speech) for part, speech in takes], end), takes[0][1].sample_rate
        write_whole(self._arguments.output, encode(track, rate, self._format))
        print(f"Wrote {self._arguments.output}: {len(track) / rate:.1f} s. Spoke {len(left)}; {kept}")
        _report(takes)

    async def _take(self, part: Part) -> None:
        speech = await self._client.speak(
            part.text, **part.controls | ({"seed": None} if part.retake else {})
        )
        if _overrun(part, speech):
            speech = await self._hurried(part, speech)
        for warning in speech.warnings:
            warn(f"{part.place}: {warning}")
        if part.retake and (earlier := self._takes.load(part.fingerprint)):
            print(f"Cue {part.cue.name} now has seed {speech.seed}; it had {earlier.seed}")
        await asyncio.to_thread(self._takes.save, part.fingerprint, speech)

    async def _hurried(self, part: Part, natural: Speech) -> Speech:
        """The same codes, by the same seed, at the pace that fills the slot or else the fastest allowed."""
        controls: dict[str, Any] = part.controls | {"seed": natural.seed}
        pace, fastest = controls.pop("duration_factor", 1), 1 / self._arguments.max_speed
        spoken = sum(segment.end - segment.start for segment in natural.segments)
        pauses = natural.seconds - spoken
        if spoken * fastest / pace + pauses <= part.slot:
            try:
                return await self._client.speak(part.text, target_seconds=part.slot, **controls)
            except InvalidRequest as error:  # At the limit, whole frames decide.
                if error.input_name != "target_seconds":
                    raise
        if pace <= fastest:
            return natural
        return await self._client.speak(part.text, duration_factor=fastest, **controls)


def mix(takes: list[tuple[float, Speech]], seconds: float) -> np.ndarray:
    """Nothing is cut: a take that overruns sounds on under the next."""
    rate = takes[0][1].sample_rate
    placed = [(round(start * rate), speech.samples) for start, speech in takes]
    track = np.zeros(max(round(seconds * rate), *(at + len(samples) for at, samples in placed)), np.float32)
    for at, samples in placed:
        track[at : at + len(samples)] += samples
    if (peak := max(track.max(), -track.min())) > 1:  # Two voices at once.
        track /= peak
    return track


def _overrun(part: Part, speech: Speech) -> float:
    """In seconds. Subtitles know nothing shorter than a millisecond."""
    return max(0, round(speech.seconds - part.slot, 3))


def _report(takes: list[tuple[Part, Speech]]) -> None:
    if fitted := [(part, speech) for part, speech in takes if "duration_factor" in speech.details]:
        part, speech = min(fitted, key=lambda take: take[1].details["duration_factor"])
        speed = 1 / speech.details["duration_factor"]
        print(f"Hurried {len(fitted)} to fit; the fastest is cue {part.cue.name}, at {speed:.2f} times")
    late = [
        f"{part.place}, at {timestamp(part.cue.start)}, is {seconds:.2f} s too long for its {part.slot:.2f} s"
        for part, speech in takes
        if (seconds := _overrun(part, speech))
    ]
    if late:
        heading = "these cues cannot fit, and run past their end; shorten their text or give them more time"
        raise CommandError("\n  ".join([heading, *late]), Exit.OVERRUN)
