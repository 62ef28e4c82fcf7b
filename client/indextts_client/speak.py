"""The speak command."""

import os
import sys
import time
import wave
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path

from .connection import Speech, synthesize
from .controls import DATATYPES
from .errors import CommandError
from .local_server import local_server

AUDIO_SUFFIXES = {".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".opus", ".webm"}


def speak(arguments: Namespace) -> None:
    values = {
        name: value for name, value in vars(arguments).items() if name in DATATYPES and value is not None
    }
    for name, clip in {"voice": "ref_audio", "emo_voice": "emo_audio"}.items():
        if name in values and _is_clip(values[name]):
            values[clip] = read_audio(Path(values.pop(name)))
    _check_writable(arguments.output)  # Before minutes of work, not after.

    with local_server(arguments.repository) if arguments.repository else nullcontext(arguments.url) as url:
        print("Speaking", file=sys.stderr, flush=True)
        began = time.monotonic()
        speech = synthesize(url, values)
        elapsed = time.monotonic() - began
        write_wav(arguments.output, speech)

    for warning in speech.details["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
    seconds = len(speech.samples) / speech.sample_rate
    seed = speech.details["seed"]
    print(f"Wrote {arguments.output}: {seconds:.1f} s of audio in {elapsed:.1f} s, seed {seed}")


def read_audio(path: Path) -> bytes:
    if not path.exists():
        raise CommandError(f"there is no audio file {path}")
    return path.read_bytes()


def _is_clip(value: str) -> bool:
    """A file that exists, or what is plainly meant as one. Anything else is a registered voice's name."""
    path = Path(value)
    return (path.exists() and not path.is_dir()) or path.suffix.lower() in AUDIO_SUFFIXES


def write_wav(path: Path, speech: Speech) -> None:
    with path.open("wb") as file, wave.open(file, "wb") as wav:
        wav.setparams((1, 2, speech.sample_rate, len(speech.samples), "NONE", ""))
        wav.writeframes((speech.samples * 32767).astype("<i2").tobytes())


def _check_writable(path: Path) -> None:
    if path.suffix.lower() != ".wav":
        raise CommandError(f"the output is a WAV file, so its name must end in .wav: {path}")
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise CommandError(f"cannot write {path}")
