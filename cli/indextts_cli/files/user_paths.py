"""Checks the paths that a user gives a command, before any work is spent on them."""

import base64
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG
from typing import Any

from indextts_client.controls import CLIP_OF, CLIPS

from ..errors import CommandError, Exit

AUDIO_SUFFIXES = {".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".opus", ".webm", ".amr", ".wma"}


class Inputs:
    """The files that a command reads. They are known by their inodes, so by any spelling and any link."""

    def __init__(self) -> None:
        self._roles: dict[tuple[int, int], str] = {}

    def add(self, file: Path | int | None, role: str) -> None:
        """Takes a path or an open file's descriptor, and what the file is used as."""
        if file is not None and (identity := _identity(file)):
            self._roles.setdefault(identity, role)

    def add_clips(self, controls: Mapping[str, Any]) -> None:
        for clip in CLIPS:
            self.add(controls.get(clip), "a clip")

    def protect_from(self, *outputs: Path | None) -> None:
        for output in filter(None, outputs):
            # A write makes the missing folders, through which `new/../me.wav` then leads to the file.
            if (identity := _identity(output.resolve())) and identity in self._roles:
                raise CommandError(f"{output} is used as {self._roles[identity]}, so it cannot be an output")


def _identity(file: Path | int) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        if S_ISREG((status := os.stat(file)).st_mode):  # noqa: PTH116
            return status.st_dev, status.st_ino
    return None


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


def data_url(clip: Path) -> str:
    return "data:;base64," + base64.b64encode(require_clip(clip).read_bytes()).decode()
