"""Reads and writes one voice's file: a ZIP of its source audio and a description. It depends on no model."""

import itertools
import json
import math
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from ..errors import RequestError
from ..inputs.clips import MAX_CLIP_BYTES

FORMAT = "indextts-triton voice"
FORMAT_VERSION = 1
MAX_HEADER_BYTES = 1_000_000
TEXT_KEYS = ("name", "description", "registered", "sha256", "owner")
LISTED_KEYS = ("name", "description", "registered", "seconds", "bytes", "sha256")

Entry = dict[str, Any]  # This is what the list of voices says of one.


class UnreadableVoice(Exception):
    """A voice's file is damaged, or was written by a later release."""


def write_voice(path: Path, entry: Entry, audio: bytes) -> None:
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, **entry}
    with path.open("wb") as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("voice.json", json.dumps(header, indent=2))
            archive.writestr("audio", audio)
        file.flush()
        os.fsync(file.fileno())


def read_entry(path: Path) -> Entry:
    with _opened(path) as (_, header):
        return _checked_entry(header)


def read_audio(path: Path) -> bytes:
    with _opened(path) as (archive, _):
        return _read_member(archive, "audio", MAX_CLIP_BYTES)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    """Yields a voice's archive and header. A fault in reading either becomes an `UnreadableVoice`."""
    try:
        with zipfile.ZipFile(path) as archive:
            header = json.loads(_read_member(archive, "voice.json", MAX_HEADER_BYTES))
            if (version := int(header["format_version"])) != FORMAT_VERSION:
                raise UnreadableVoice(
                    f"the voice in {path.name} has format version {version}, "
                    f"and this release reads version {FORMAT_VERSION}; upgrade indextts-triton"
                )
            yield archive, header
    except (FileNotFoundError, UnreadableVoice):
        raise
    except PermissionError as error:
        raise RequestError(f"the voice in {path.name} cannot be read: {error.strerror}") from error
    except Exception as error:  # One flipped bit makes `zipfile` raise any of a dozen types.
        raise UnreadableVoice(f"the voice in {path.name} cannot be read; register it again") from error


def _read_member(archive: zipfile.ZipFile, name: str, max_bytes: int) -> bytes:
    if archive.getinfo(name).file_size > max_bytes:
        raise ValueError(f"{name} is too large")
    with archive.open(name) as member:
        return member.read(max_bytes + 1)


def _checked_entry(header: dict[str, Any]) -> Entry:
    """Raises for a value that would break a reader of the list."""
    entry = {key: header[key] for key in LISTED_KEYS}
    entry |= {key: header[key] for key in ("notes", "owner") if key in header}
    for text in [
        *(entry.get(key, "") for key in TEXT_KEYS),
        *itertools.chain(*entry.get("notes", {}).items()),
    ]:
        text.encode()
    datetime.fromisoformat(entry["registered"]).timestamp()
    if not math.isfinite(entry["seconds"]) or type(entry["bytes"]) is not int:
        raise ValueError("a length is no number")
    return entry
