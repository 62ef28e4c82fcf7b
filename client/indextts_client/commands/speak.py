"""The `speak` command, which turns one text into an audio file or a stream."""

import sys
import time
from argparse import Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path

from .. import subtitles
from ..audio.formats import AudioFormat
from ..audio.writer import AudioEncoder
from ..console import progress_bar, warn
from ..controls import CLIPS
from ..errors import CommandError, as_mistake
from ..files import write_whole
from ..results import Speech
from ..sync_client import Client
from ..text_files import decode, read_text
from ..user_paths import require_clip, require_writable
from .arguments import controls_of, output_format, server_urls, tls_of


def run(arguments: Namespace) -> None:
    controls = controls_of(arguments)
    streams = arguments.output == Path("-")
    for clip in set(CLIPS) & set(controls):
        require_clip(controls[clip])
    audio_format = _stream_format(arguments) if streams else _file_format(arguments)
    if arguments.subtitles:
        with as_mistake():
            subtitles.kind_of(arguments.subtitles)
        require_writable(arguments.subtitles)
    text = _read_text(arguments)
    if not streams:
        controls["stream_by_segment"] = True  # This gives the audio of `tts`, but with progress to show.

    with (
        server_urls(arguments.url, arguments.repository) as urls,
        Client(urls, tls=tls_of(arguments)) as client,
    ):
        began = time.monotonic()
        with client.stream(text, **controls) as stream:
            chunks = _with_progress(stream, len(text))
            speech = Speech.join(_written_to_stdout(chunks, audio_format) if streams else chunks)
        elapsed = time.monotonic() - began
        if not streams:
            write_whole(arguments.output, speech.encode(audio_format))
        if arguments.subtitles:
            speech.save_subtitles(arguments.subtitles)

    for warning in speech.warnings:
        warn(warning)
    summary = f"{speech.seconds:.1f} s of audio in {elapsed:.1f} s, seed {speech.seed}"
    if streams:
        print(f"Streamed {summary}", file=sys.stderr)
    else:
        print(f"Wrote {arguments.output}: {summary}")


def _read_text(arguments: Namespace) -> str:
    if arguments.file and arguments.file != Path("-"):
        return read_text(arguments.file, arguments.text_encoding)
    if arguments.text not in (None, "-"):
        return str(arguments.text)
    if sys.stdin.isatty() and not (arguments.text or arguments.file):
        raise CommandError("give the text as an argument, with --file, or on standard input")
    return decode(sys.stdin.buffer.read(), "standard input", arguments.text_encoding)


def _file_format(arguments: Namespace) -> AudioFormat:
    audio_format = output_format(arguments, arguments.output)
    if arguments.format not in (None, audio_format.container):
        raise CommandError(f"--format is for -o -; the format of {arguments.output} is its extension's")
    return audio_format


def _stream_format(arguments: Namespace) -> AudioFormat:
    if sys.stdout.isatty():
        raise CommandError("-o - writes audio to standard output; pipe it to a player or a file")
    with as_mistake():
        container = arguments.format or "wav"
        return AudioFormat(container, arguments.sample_rate, arguments.encoding, arguments.loudness)


def _with_progress(chunks: Iterable[Speech], characters: int) -> Iterator[Speech]:
    with progress_bar(characters, "char") as bar:
        for chunk in chunks:
            bar.update(sum(len(segment.text) for segment in chunk.segments))
            yield chunk


def _written_to_stdout(chunks: Iterable[Speech], audio_format: AudioFormat) -> Iterator[Speech]:
    encoder = None
    for chunk in chunks:
        encoder = encoder or AudioEncoder(audio_format, chunk.sample_rate)
        _write(encoder.add(chunk.samples))
        yield chunk
    if encoder:
        _write(encoder.finish())


def _write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
