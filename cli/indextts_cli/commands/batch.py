"""The `batch` command, which speaks every line of a JSON Lines file or of a typed dialogue."""

import asyncio
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from indextts_client import AsyncClient
from indextts_client.audio.formats import MODEL_RATE
from indextts_client.audio.writer import encode_into
from indextts_client.captions import subtitles
from indextts_client.captions.timeline import Timeline, words_path
from indextts_client.controls import CONTROLS
from indextts_protocol.direction.turns import voices_named
from indextts_protocol.voices import folded_name

from ..bulk.batch_file import BatchOptions, Line, read_batch
from ..bulk.rows import Problems
from ..bulk.speakers import Cast
from ..errors import CommandError, Exit, as_mistake
from ..files.journal import Journal
from ..files.side_files import delete_outdated_word_times, outdated_subtitles
from ..takes.bare_files import BareFiles, delivery, format_parts
from ..takes.fingerprints import digest
from ..takes.levels import gains_of, with_gain
from ..takes.parts import Part
from ..takes.places import Places
from ..takes.planning import Plan
from .arguments import controls_of, inputs_of, output_format, run_with_client


def speak_script(arguments: Namespace) -> None:
    """Runs `speak --script`, which is `batch --concat` but replaces its output as `speak` does."""
    if arguments.output == Path("-"):
        raise CommandError("--script needs a file as --output, beside which its takes are kept")
    for_streams = [name for name, entry in CONTROLS.items() if entry.only_for_streams]
    for name in ("format", "target_seconds", *for_streams):
        if vars(arguments)[name] is not None:
            raise CommandError(f"--{name.replace('_', '-')} is not for --script")
    if arguments.subtitles:
        with as_mistake():
            subtitles.kind_of(arguments.subtitles)
    unused = dict.fromkeys(["batch_file", "output_dir", "output_prefix"])
    run(Namespace(**vars(arguments) | unused, concat=True), replaces_outputs=True)


def run(arguments: Namespace, replaces_outputs: bool = False) -> None:
    if arguments.script and not (arguments.concat or arguments.output_dir):
        raise CommandError("--script needs --concat with --output, or --output-dir")
    if bool(arguments.output) != arguments.concat:
        raise CommandError("--concat and --output go together")
    if (arguments.output_prefix or arguments.format) and not arguments.output_dir:
        raise CommandError("--output-prefix and --format are for --output-dir")
    if arguments.concat:
        output_format(arguments, arguments.output)
    controls = controls_of(arguments)
    options = BatchOptions(
        controls=controls,
        text_encoding=arguments.text_encoding,
        joined_output=arguments.output,
        output_dir=arguments.output_dir,
        output_prefix=arguments.output_prefix,
        extension=arguments.format or "wav",
        format_of=partial(output_format, arguments),
        side_files_of=partial(_side_files, arguments),
        force=arguments.force or replaces_outputs,
        retakes=arguments.retake,
        inputs=inputs_of(arguments, controls),
        cast=Cast(arguments.speaker),
        is_dialogue=bool(arguments.script),
    )
    journal = Journal()
    script = arguments.file or arguments.batch_file or arguments.script
    lines = read_batch(script, options, journal)
    outputs = list(dict.fromkeys(line.output for line in lines))
    places = Places(script, outputs, arguments.concat, arguments.takes, journal)
    run_with_client(arguments, lambda client: Batch(client, arguments, journal, places).run(lines))


def _side_files(arguments: Namespace, audio: Path) -> list[Path]:
    """Returns the subtitles and the word times that are to be written beside an audio file."""
    paths = [words_path(audio)] if arguments.word_timestamps else []
    if arguments.subtitles in subtitles.KINDS:
        paths.append(audio.with_suffix(f".{arguments.subtitles}"))
    elif arguments.subtitles and not arguments.concat:
        raise CommandError("--subtitles must be srt or vtt, or with --concat a file")
    elif arguments.subtitles:
        with as_mistake():
            subtitles.kind_of(Path(arguments.subtitles))
        paths.append(Path(arguments.subtitles))
    return paths


class Batch:
    """Speaks the lines that have no take yet, and writes from the takes each file that is out of date."""

    def __init__(self, client: AsyncClient, arguments: Namespace, journal: Journal, places: Places) -> None:
        self._client, self._arguments, self._journal = client, arguments, journal
        self._side_files = partial(_side_files, arguments)
        self._plan = Plan[Line](client, arguments, places)

    async def run(self, lines: list[Line]) -> None:
        plan, concat = self._plan, self._arguments.concat
        await self._check_speakers([line for line in lines if not line.is_cast])
        await plan.make(lines, lambda line, take, speech: not take.fit)  # A cue's hurried take will not do.
        bare = BareFiles([] if concat else plan.parts, self._journal, plan.takes, self._side_files)
        left = [part for part in plan.parts if not part.take and part not in bare.kept]
        plan.explain(left)
        kept = f"{len(lines) - len(left)} of {len(lines)} lines were done already"
        if self._arguments.dry_run:
            print(f"No mistakes. {len(left)} to speak; {kept}")
            return
        plan.store(left)
        bare.move()
        await plan.speak(left, self._speak)
        print(f"Spoke {len(left)}; {kept}")
        if concat:
            seconds = self._write(plan.parts, [""])
            print(f"Wrote {lines[0].output}: {seconds:.1f} s")
        elif rewritten := sum(self._deliver(part) for part in plan.parts if part.take):
            print(f"Wrote {rewritten} again from their takes")

    async def _check_speakers(self, uncast: list[Line]) -> None:
        """What stands before a colon may be no speaker at all, as in `Note: ...`, so none is guessed at."""
        known = {folded_name(voice.name) for voice in await self._client.voices()} if uncast else set()
        problems = Problems()
        for line in uncast:
            if (name := folded_name(line.speaker)) not in known:
                known.add(name)
                advice = f'{line.speaker} has no voice; give --speaker "{line.speaker}=VOICE"'
                if self._arguments.script:
                    advice += ". If that is no speaker, put one before it, or # to leave the line out"
                problems.add(line.place, advice, Exit.MISSING)
        problems.check()

    async def _speak(self, part: Part[Line]) -> None:
        await self._plan.keep(part, await self._client.speak(part.line.text, **part.line.controls))
        if not self._arguments.concat:
            await asyncio.to_thread(self._deliver, part)

    def _deliver(self, part: Part[Line]) -> bool:
        """Writes a line's own files from its take, and says whether they needed it."""
        output, fingerprint = part.line.output, digest(part.key, format_parts(part.line.audio_format))
        side_fingerprint = self._side_fingerprint(fingerprint, part.line)
        is_current = self._journal.has(output, fingerprint) and all(
            self._journal.has(path, side_fingerprint) for path in self._side_files(output)
        )
        if not is_current:
            self._write([part], [fingerprint, delivery(part)], part.seed)
        return not is_current

    def _side_fingerprint(self, fingerprint: str, line: Line) -> str:
        names = [line.speaker, self._arguments.subtitle_names]
        return digest(fingerprint, bool(self._arguments.word_timestamps), *names * any(names))

    def _write(self, parts: list[Part[Line]], fingerprints: list[str], seed: int | None = None) -> float:
        """Writes these lines' takes, end to end, as their output. Returns its seconds."""
        output, by_words = parts[0].line.output, bool(self._arguments.word_timestamps)
        timeline, seconds, takes = Timeline(), 0.0, self._plan.takes
        gains = gains_of(
            (_voice_of(each), takes.require(each.key).samples) for each in parts if each.line.is_levelled
        )

        def pieces() -> Iterator[np.ndarray]:
            nonlocal seconds
            for part in parts:
                speech, line = takes.require(part.key), part.line
                silence = np.zeros(speech.sample_rate * (line.silence_after_ms or 0) // 1000, np.float32)
                timeline.add(
                    _with_speaker(speech.details, line), seconds, gap="\n\n" * (part is not parts[-1])
                )
                seconds += speech.seconds + len(silence) / speech.sample_rate
                yield (
                    with_gain(speech.samples, gains[_voice_of(part)]) if line.is_levelled else speech.samples
                )
                yield silence

        with self._journal.writing(output, fingerprints, seed) as file:
            encode_into(file, pieces(), MODEL_RATE, parts[0].line.audio_format)
        if not by_words:
            delete_outdated_word_times(output, timeline, self._journal)
        for path in {*self._side_files(output), *outdated_subtitles(output, timeline, self._journal)}:
            if path == words_path(output):
                content = timeline.words()
            else:
                content = timeline.subtitles(
                    subtitles.kind_of(path), by_words, self._arguments.subtitle_names
                )
            self._journal.write(path, content, [self._side_fingerprint(fingerprints[0], parts[0].line)])
        return seconds


def _voice_of(part: Part[Line]) -> str:
    return str(part.request.controls["ref_audio"])


def _with_speaker(details: dict[str, Any], line: Line) -> dict[str, Any]:
    """Names the segments as the line does now, since its take may date from another name."""
    directed = voices_named(line.text)
    own = {"voice": line.controls.get("voice", ""), "speaker": line.speaker}
    segments = [
        each if folded_name(each.get("voice", "")) in directed else each | own for each in details["segments"]
    ]
    return details | {"segments": segments}
