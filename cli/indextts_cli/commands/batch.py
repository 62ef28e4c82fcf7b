"""The `batch` command, which speaks every line of a JSON Lines file."""

import asyncio
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from indextts_client import AsyncClient
from indextts_client.audio.formats import MODEL_RATE
from indextts_client.audio.writer import encode_into
from indextts_client.captions import subtitles
from indextts_client.captions.timeline import Timeline, words_path

from ..bulk.batch_file import BatchOptions, Line, read_batch
from ..errors import CommandError, as_mistake
from ..files.journal import Journal
from ..takes.bare_files import BareFiles, delivery, format_parts
from ..takes.fingerprints import digest
from ..takes.parts import Part
from ..takes.places import Places
from ..takes.planning import Plan
from .arguments import controls_of, inputs_of, output_format, run_with_client


def run(arguments: Namespace) -> None:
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
        force=arguments.force,
        retakes=arguments.retake,
        inputs=inputs_of(arguments, controls),
    )
    journal = Journal()
    script = arguments.file or arguments.batch_file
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

    async def _speak(self, part: Part[Line]) -> None:
        await self._plan.keep(part, await self._client.speak(part.line.text, **part.line.controls))
        if not self._arguments.concat:
            await asyncio.to_thread(self._deliver, part)

    def _deliver(self, part: Part[Line]) -> bool:
        """Writes a line's own files from its take, and says whether they needed it."""
        output, fingerprint = part.line.output, digest(part.key, format_parts(part.line.audio_format))
        side_fingerprint = digest(fingerprint, bool(self._arguments.word_timestamps))
        is_current = self._journal.has(output, fingerprint) and all(
            self._journal.has(path, side_fingerprint) for path in self._side_files(output)
        )
        if not is_current:
            self._write([part], [fingerprint, delivery(part)], part.seed)
        return not is_current

    def _write(self, parts: list[Part[Line]], fingerprints: list[str], seed: int | None = None) -> float:
        """Writes these lines' takes, end to end, as their output. Returns its seconds."""
        output, by_words = parts[0].line.output, bool(self._arguments.word_timestamps)
        timeline, seconds = Timeline(), 0.0

        def pieces() -> Iterator[np.ndarray]:
            nonlocal seconds
            for part in parts:
                speech = self._plan.takes.require(part.key)
                silence = np.zeros(speech.sample_rate * part.line.silence_after_ms // 1000, np.float32)
                timeline.add(speech.details, seconds, gap="\n\n" * (part is not parts[-1]))
                seconds += speech.seconds + len(silence) / speech.sample_rate
                yield from (speech.samples, silence)

        with self._journal.writing(output, fingerprints, seed) as file:
            encode_into(file, pieces(), MODEL_RATE, parts[0].line.audio_format)
        for path in self._side_files(output):
            is_words = path == words_path(output)
            content = timeline.words() if is_words else timeline.subtitles(subtitles.kind_of(path), by_words)
            self._journal.write(path, content, [digest(fingerprints[0], by_words)])
        return seconds
