"""The `batch` command, which speaks every line of a JSON Lines file."""

import asyncio
from argparse import Namespace
from dataclasses import astuple
from functools import partial

import numpy as np

from ..async_client import AsyncClient
from ..audio.writer import encode
from ..bulk.batch_file import BatchOptions, Line, read_batch
from ..bulk.fingerprints import digest, fingerprints
from ..bulk.resume import Journal, Takes
from ..bulk.utterances import speak_all
from ..console import warn
from ..errors import CommandError
from ..results import Speech
from .arguments import controls_of, output_format, run_with_client


def run(arguments: Namespace) -> None:
    if bool(arguments.output) != arguments.concat:
        raise CommandError("--concat and --output go together")
    if (arguments.output_prefix or arguments.format) and not arguments.output_dir:
        raise CommandError("--output-prefix and --format are for --output-dir")
    if arguments.concat:
        output_format(arguments, arguments.output)
    options = BatchOptions(
        controls=controls_of(arguments),
        text_encoding=arguments.text_encoding,
        joined_output=arguments.output,
        output_dir=arguments.output_dir,
        output_prefix=arguments.output_prefix,
        extension=arguments.format or "wav",
        format_of=partial(output_format, arguments),
        force=arguments.force,
    )
    journal = Journal()
    lines = read_batch(arguments.file or arguments.batch_file, options, journal)
    run_with_client(arguments, lambda client: Batch(client, arguments, journal).run(lines))


class Batch:
    """Speaks the lines that are not done yet, each into its own file or, with --concat, into a take."""

    def __init__(self, client: AsyncClient, arguments: Namespace, journal: Journal) -> None:
        self._client = client
        self._arguments = arguments
        self._journal = journal
        self._takes = Takes(arguments.output) if arguments.concat else None

    async def run(self, lines: list[Line]) -> None:
        for line, fingerprint in zip(lines, await fingerprints(self._client, lines), strict=True):
            # A take holds the server's own samples, so only a line's own file depends on the format.
            line.fingerprint = fingerprint if self._takes else digest(fingerprint, astuple(line.audio_format))
        left = [line for line in lines if not self._is_done(line)]
        kept = f"{len(lines) - len(left)} of {len(lines)} lines were done already"
        if self._arguments.dry_run:
            print(f"No mistakes. {len(left)} to speak; {kept}")
            return
        await speak_all(left, self._speak, self._arguments.concurrency)
        print(f"Spoke {len(left)}; {kept}")
        if self._takes:
            self._join(lines, self._takes)

    def _is_done(self, line: Line) -> bool:
        if self._takes:
            return self._takes.load(line.fingerprint) is not None
        return line.fingerprint in self._journal.origins(line.output)

    async def _speak(self, line: Line) -> None:
        speech = await self._client.speak(line.text, **line.controls)
        for warning in speech.warnings:
            warn(f"{line.place}: {warning}")
        await asyncio.to_thread(self._keep, line, speech)

    def _keep(self, line: Line, speech: Speech) -> None:
        if self._takes:
            self._takes.save(line.fingerprint, speech)
        else:
            self._journal.write(line.output, speech.encode(line.audio_format), line.fingerprint, speech.seed)

    def _join(self, lines: list[Line], takes: Takes) -> None:
        parts = []
        for line in lines:
            speech = takes.require(line.fingerprint)
            parts.append(speech.samples)
            parts.append(np.zeros(speech.sample_rate * line.silence_after_ms // 1000, np.float32))
        samples = np.concatenate(parts)
        output = lines[0].output
        self._journal.write(output, encode(samples, speech.sample_rate, lines[0].audio_format), "")
        print(f"Wrote {output}: {len(samples) / speech.sample_rate:.1f} s")
