"""Checks the paths that a user gives a command, before any work is spent on them."""

import os
from pathlib import Path
from typing import Any

from indextts_client.controls import CLIP_OF

from ..errors import CommandError, Exit

AUDIO_SUFFIXES = {".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".opus", ".webm"}


def clip_or_name(control: str, value: str, folder: Path) -> dict[str, Any]:
    """Sets a control such as `voice` to a registered voice's name, or its twin to a clip's path.

    The value is a clip if that file exists, or if it has an audio file's extension.
    """
    # pathlib's versions of these two calls raise for some strings that are good names of voices.
    path = folder / os.path.expanduser(value)  # noqa: PTH111
    is_file = os.path.exists(path) and not path.is_dir()  # noqa: PTH110
    if is_file or path.suffix.lower() in AUDIO_SUFFIXES:
        return {CLIP_OF[control]: path}
    return {control: value}


def require_clip(path: Path, exit_status: Exit = Exit.BAD_INPUT) -> Path:
    if not path.exists():
        raise CommandError(f"there is no audio file {path}", exit_status)
    return path


def require_writable(path: Path) -> None:
    """Checks that the file could be written, without making it or its folders."""
    if not _is_writable(path):
        raise CommandError(f"cannot write {path}")


def _is_writable(path: Path) -> bool:
    if path.exists():
        if path.is_dir() or not os.access(path, os.W_OK):
            return False
        if not path.is_file():  # A pipe or a device is written in place.
            return True
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    return folder.is_dir() and os.access(folder, os.W_OK)
