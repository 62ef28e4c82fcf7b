"""Reads the options that several commands share."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..audio.formats import AudioFormat
from ..controls import CLIP_OF, CONTROLS
from ..errors import CommandError, Exit, InvalidRequest
from ..files import is_writable
from ..local_server import local_server
from ..transports.base import Tls
from .options import urls_of

AUDIO_SUFFIXES = {".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".opus", ".webm"}


def controls_of(arguments: Namespace) -> dict[str, Any]:
    """Those that were given. A clip is a `Path`, which may not exist."""
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    controls = {name: value for name, value in given.items() if name in CONTROLS}
    for name in CLIP_OF:
        if name in controls:
            controls |= clip_or_name(name, controls.pop(name), Path())
    return controls


def clip_or_name(control: str, value: str, folder: Path) -> dict[str, Any]:
    """A file that exists, or what is plainly meant as one. Anything else is a registered voice's name."""
    path = folder / os.path.expanduser(value)  # noqa: PTH111 (Path's can raise)
    is_file = os.path.exists(path) and not path.is_dir()  # noqa: PTH110 (so can this)
    return {CLIP_OF[control]: path} if is_file or path.suffix.lower() in AUDIO_SUFFIXES else {control: value}


def require_clip(path: Path, exit_status: Exit = Exit.BAD_INPUT) -> Path:
    if not path.exists():
        raise CommandError(f"there is no audio file {path}", exit_status)
    return path


def output_format(arguments: Namespace, path: Path) -> AudioFormat:
    with as_mistake():
        audio_format = AudioFormat.of_file(
            path, arguments.sample_rate, arguments.encoding, arguments.loudness
        )
    require_writable(path)
    return audio_format


def require_writable(path: Path) -> None:
    if not is_writable(path):
        raise CommandError(f"cannot write {path}")


@contextmanager
def as_mistake() -> Iterator[None]:
    """For what the library refuses before any server is asked."""
    try:
        yield
    except InvalidRequest as error:
        raise CommandError(str(error)) from error


def tls_of(arguments: Namespace) -> Tls | None:
    files = arguments.tls_ca, arguments.tls_certificate, arguments.tls_key
    for file in filter(None, files):
        if not file.is_file():
            raise CommandError(f"there is no file {file}")
    return Tls(*files) if any(files) else None


@contextmanager
def server_urls(arguments: Namespace) -> Iterator[list[str]]:
    if arguments.repository:
        with local_server(arguments.repository) as url:
            yield [url]
    else:
        yield urls_of(arguments)


def progress_bar(total: int, unit: str) -> tqdm:
    """Shown only on a terminal."""
    return tqdm(desc="Speaking", total=total, unit=unit, disable=None, leave=False)


def warn(message: str) -> None:
    tqdm.write(f"warning: {message}", sys.stderr)
