"""The `batch` command, which speaks every line of a JSON Lines file."""

import asyncio
import hashlib
import io
from argparse import Namespace
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np

from indextts_client import AsyncClient
from indextts_client.audio.formats import MODEL_RATE
from indextts_client.audio.writer import encode_into
from indextts_client.captions import subtitles
from indextts_client.captions.timeline import Timeline, words_path

from ..bulk.batch_file import BatchOptions, Line, read_batch
from ..bulk.fingerprints import digest, fingerprints
from ..bulk.planning import Planner, has_what_is_asked
from ..bulk.resume import HIDDEN_TAKES, Journal, Takes, takes_folder
from ..bulk.utterances import speak_all
from ..console import warn
from ..errors import CommandError, as_mistake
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
        side_files_of=partial(_side_files, arguments),
        force=arguments.force,
        retakes=arguments.retake,
    )
    journal = Journal()
    lines = read_batch(arguments.file or arguments.batch_file, options, journal)
    run_with_client(arguments, lambda client: Batch(client, arguments, journal).run(lines))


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

    def __init__(self, client: AsyncClient, arguments: Namespace, journal: Journal) -> None:
        self._client = client
        self._arguments = arguments
        self._journal = journal
        self._planner = Planner(client, arguments.force)
        self._takes_in = cache(Takes)

    async def run(self, lines: list[Line]) -> None:
        for line, fingerprint in zip(lines, await fingerprints(self._client, lines), strict=True):
            line.fingerprint = fingerprint
        left = await self._planner.to_speak(lines, self._is_kept, self._takes_of)
        for line in left:
            if line.earlier_seed is None and not self._arguments.concat:
                line.earlier_seed = self._journal.last_seed(line.output)  # An earlier release kept no take.
                line.controls.setdefault("seed", line.earlier_seed)
        kept = f"{len(lines) - len(left)} of {len(lines)} lines were done already"
        if self._arguments.dry_run:
            print(f"No mistakes. {len(left)} to speak; {kept}")
            return
        await speak_all(left, self._speak, self._arguments.concurrency)
        print(f"Spoke {len(left)}; {kept}")
        if self._arguments.concat:
            seconds = self._write(lines, "")
            print(f"Wrote {lines[0].output}: {seconds:.1f} s")
        elif rewritten := sum(map(self._deliver, lines)):
            print(f"Wrote {rewritten} again from their takes")

    def _takes_of(self, line: Line) -> Takes:
        folder = takes_folder(line.output) if self._arguments.concat else line.output.parent / HIDDEN_TAKES
        return self._takes_in(folder)

    def _is_kept(self, line: Line) -> bool:
        if has_what_is_asked(line, self._takes_of(line).load(line.fingerprint)):
            return True
        # A file whose take is gone, or was never kept, stays as long as nothing more is wanted from it.
        is_written = not self._arguments.concat and self._journal.has(line.output, _delivery(line))
        return is_written and all(path.exists() for path in _side_files(self._arguments, line.output))

    async def _speak(self, line: Line) -> None:
        speech = await self._client.speak(line.text, **line.controls)
        for warning in speech.warnings:
            warn(f"{line.place}: {warning}")
        if line.retake and line.earlier_seed is not None:
            print(f"{line.place} now has seed {speech.seed}; it had {line.earlier_seed}")
        record = await self._planner.record_of(line, line.fingerprint, speech)
        await asyncio.to_thread(self._takes_of(line).save, record, speech)
        await asyncio.to_thread(self._deliver, line)

    def _deliver(self, line: Line) -> bool:
        """Writes a line's own files from its take, and says whether they needed it."""
        if self._arguments.concat or not (take := self._takes_of(line).load(line.fingerprint)):
            return False
        fingerprint = digest(_delivery(line), hashlib.sha256(take.samples.tobytes()).hexdigest())
        side_fingerprint = digest(fingerprint, bool(self._arguments.word_timestamps))
        is_current = self._journal.has(line.output, fingerprint) and all(
            self._journal.has(path, side_fingerprint) for path in _side_files(self._arguments, line.output)
        )
        if not is_current:
            self._write([line], fingerprint)
        return not is_current

    def _write(self, lines: list[Line], fingerprint: str) -> float:
        """Writes these lines' takes, end to end, as their output. Returns its seconds."""
        timeline, seconds, seed = Timeline(), 0.0, None

        def parts() -> Iterator[np.ndarray]:
            nonlocal seconds, seed
            for line in lines:
                speech = self._takes_of(line).require(line.fingerprint)
                silence = np.zeros(speech.sample_rate * line.silence_after_ms // 1000, np.float32)
                timeline.add(speech.details, seconds, gap="\n\n" * (line is not lines[-1]))
                seconds, seed = seconds + speech.seconds + len(silence) / speech.sample_rate, speech.seed
                yield from (speech.samples, silence)

        output, by_words = lines[0].output, bool(self._arguments.word_timestamps)
        encode_into(audio := io.BytesIO(), parts(), MODEL_RATE, lines[0].audio_format)
        # The second fingerprint names no take, and so vouches for the file after its take is deleted.
        written_from = [fingerprint, _delivery(lines[0])] if fingerprint else [""]
        self._journal.write(output, audio.getvalue(), written_from, seed if fingerprint else None)
        for path in _side_files(self._arguments, output):
            is_words = path == words_path(output)
            content = timeline.words() if is_words else timeline.subtitles(subtitles.kind_of(path), by_words)
            self._journal.write(path, content, [digest(fingerprint, by_words)])
        return seconds


def _delivery(line: Line) -> str:
    """Fingerprints a line in its format. Journals store this, so its parts and their order are fixed."""
    form = line.audio_format
    parts = [form.container, form.sample_rate, form.encoding, form.loudness]
    if form.bit_rate is not None or form.peak is not None:
        parts += [form.bit_rate, form.peak]
    return digest(line.fingerprint, parts)
