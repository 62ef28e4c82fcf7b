"""The `speak` command, which turns one text into an audio file or a stream."""

import sys
import time
from argparse import Namespace
from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from indextts_client import Client, Speech
from indextts_client.audio.filters import NOTHING
from indextts_client.audio.formats import MODEL_RATE, AudioFormat
from indextts_client.audio.writer import AudioEncoder, blocks_of, encode_into
from indextts_client.captions import subtitles
from indextts_client.captions.timeline import Timeline, words_path
from indextts_client.controls import CLIPS, MAX_CHARACTERS
from indextts_client.files import remove_abandoned, write_whole, writing_whole
from indextts_protocol.direction.ssml import without_direction
from indextts_protocol.direction.turns import find_turns, is_same_voice
from indextts_protocol.gaps import gap_ms
from indextts_protocol.text.markup import has_words
from indextts_protocol.text.silent import without_silent

from ..console import progress_bar, warn
from ..errors import CommandError, as_mistake
from ..files.chapters import divide
from ..files.user_paths import require_clip, require_writable
from . import batch
from .arguments import controls_of, format_in, inputs_of, output_format, server_urls, text_of, tls_of

STANDARD_INPUT = 0


class Narration:
    """Has a text of any length spoken, one request after another. It keeps the details, and no audio."""

    def __init__(self, client: Client, text: str, controls: dict[str, Any]) -> None:
        if len(text) > MAX_CHARACTERS and controls.get("text_normalization", True):
            text = without_silent(text)  # A cut inside such an element would have the rest of it spoken.
        self._client, self._text, self._controls = client, text, dict(controls)
        self.timeline = Timeline()
        self.warnings: list[str] = []
        self.seconds = 0.0
        self.seed = 0

    def samples(self) -> Generator[np.ndarray, None, None]:
        parts = list(divide(self._text))
        if len(parts) > 1 and "target_seconds" in self._controls:
            raise CommandError(f"--target-seconds is for a text of at most {MAX_CHARACTERS:,} characters")
        voice = None
        with progress_bar(len(self._text), "char") as bar:
            for part in [each for each in parts if has_words(without_direction(each))] or parts:
                voices = [turn.direction.voice for turn in find_turns(part)] or [None]
                pause_ms, voice = gap_ms(self._controls, not is_same_voice(voice, voices[0])), voices[-1]
                if self.seconds:
                    pause = np.zeros(MODEL_RATE * pause_ms // 1000, np.float32)
                    self.seconds += len(pause) / MODEL_RATE
                    yield pause
                start, chunks = self.seconds, []
                with self._client.stream(part, **self._controls) as stream:
                    for chunk in stream:
                        bar.update(sum(len(segment.text) for segment in chunk.segments))
                        chunks.append(replace(chunk, samples=NOTHING))
                        self.seconds += chunk.seconds
                        yield chunk.samples
                speech = Speech.join(chunks)
                self.timeline.add(speech.details, start)
                self.warnings += speech.warnings
                self.seed = self._controls["seed"] = speech.seed


def run(arguments: Namespace) -> None:
    if arguments.script:
        batch.speak_script(arguments)
        return
    if arguments.speaker or arguments.retake or arguments.takes or arguments.force or arguments.dry_run:
        raise CommandError("--speaker, --retake, --takes, --force and --dry-run are for --script")
    controls = controls_of(arguments)
    to_stdout = arguments.output == Path("-")
    for clip in set(CLIPS) & set(controls):
        require_clip(controls[clip])
    audio_format = _stream_format(arguments) if to_stdout else _file_format(arguments)
    if arguments.subtitles:
        with as_mistake():
            subtitles.kind_of(arguments.subtitles)
        require_writable(arguments.subtitles)
    elif to_stdout and arguments.word_timestamps:
        raise CommandError(
            "with -o -, --word-timestamps needs --subtitles, beside which the words are written"
        )
    output = None if to_stdout else arguments.output
    words = words_path(output or arguments.subtitles) if arguments.word_timestamps else None
    inputs = inputs_of(arguments, controls)
    inputs.add(STANDARD_INPUT, "the text")
    inputs.protect_from(output, arguments.subtitles, words)
    text = text_of(arguments)
    if output:
        remove_abandoned(output.resolve().parent)
    if not to_stdout:
        controls["stream_by_segment"] = True  # This gives the audio of `tts`, but with progress to show.

    with (
        server_urls(arguments.url, arguments.repository) as urls,
        Client(urls, tls=tls_of(arguments)) as client,
    ):
        # Nobody listens to a file while it is written, so it takes no listener's turn.
        narration = Narration(client.with_parameters(unhurried=not to_stdout), text, controls)
        began = time.monotonic()
        with closing(narration.samples()) as parts:
            if to_stdout:
                _write_to_stdout(parts, audio_format)
            else:
                with writing_whole(arguments.output) as file:
                    encode_into(file, parts, MODEL_RATE, audio_format)
        elapsed = time.monotonic() - began
    if arguments.subtitles:
        kind = subtitles.kind_of(arguments.subtitles)
        write_whole(arguments.subtitles, narration.timeline.subtitles(kind, True, arguments.subtitle_names))
    if words:
        write_whole(words, narration.timeline.words())

    for warning in narration.warnings:
        warn(warning)
    summary = f"{narration.seconds:.1f} s of audio in {elapsed:.1f} s, seed {narration.seed}"
    if to_stdout:
        print(f"Streamed {summary}", file=sys.stderr)
    else:
        print(f"Wrote {arguments.output}: {summary}")


def _file_format(arguments: Namespace) -> AudioFormat:
    audio_format = output_format(arguments, arguments.output)
    if arguments.format not in (None, audio_format.container):
        raise CommandError(f"--format is for -o -; the format of {arguments.output} is its extension's")
    return audio_format


def _stream_format(arguments: Namespace) -> AudioFormat:
    if sys.stdout.isatty():
        raise CommandError("-o - writes audio to standard output; pipe it to a player or a file")
    return format_in(arguments.format or "wav", arguments)


def _write_to_stdout(parts: Iterable[np.ndarray], audio_format: AudioFormat) -> None:
    encoder = AudioEncoder(audio_format, MODEL_RATE)
    for part in parts:
        for block in blocks_of(part, MODEL_RATE):
            _write(encoder.add(block))
    _write(encoder.finish())


def _write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
