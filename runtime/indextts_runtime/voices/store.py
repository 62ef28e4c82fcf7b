"""Stores named voices in a folder that several servers may share.

A voice is one ZIP file of its source audio and a description, so it is replaced in one rename and depends on
no model. The file is named by a hash, so a name is never a path, and nothing is remembered between calls.
"""

import hashlib
import itertools
import json
import math
import os
import time
import unicodedata
import uuid
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from indextts_protocol.errors import Reason
from indextts_protocol.voices import folded_name

from ..errors import InvalidInput, RequestError
from ..inputs.clips import MAX_CLIP_BYTES
from ..settings import Settings

FORMAT = "indextts-triton voice"
FORMAT_VERSION = 1
SUFFIX = ".voice.zip"
CACHE_SUFFIX = ".cache"
MAX_NAME = 100
ABANDONED_SECONDS = 3600
MAX_HEADER_BYTES = 1_000_000
TEXT_KEYS = ("name", "description", "registered", "sha256")
LISTED_KEYS = ("name", "description", "registered", "seconds", "bytes", "sha256")


class UnreadableVoice(Exception):
    """A voice's file is damaged, or was written by a later release."""


class VoiceStore:
    """Registers, reads, lists and deletes the voices in one folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @classmethod
    def of(cls, settings: Settings) -> "VoiceStore":
        """Returns the store in `--voices-dir`, or else the one in the user's data folder."""
        default = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share", "indextts-triton", "voices")
        # `Path.expanduser` would raise for a user who has no home folder.
        return cls(Path(os.path.expanduser(settings.voices_dir or default)))  # noqa: PTH111

    def register(
        self,
        name: str,
        audio: bytes,
        seconds: float,
        description: str = "",
        notes: dict[str, str] | None = None,
    ) -> dict[str, Any]:
        """Stores a voice in place of any other of that name, and returns its entry for the list of voices."""
        path = self._path(name, "name")
        entry: dict[str, Any] = {
            "name": name.strip(),
            "description": description,
            "registered": datetime.now(UTC).isoformat(timespec="seconds"),
            "seconds": round(seconds, 2),
            "bytes": len(audio),
            "sha256": hashlib.sha256(audio).hexdigest(),
        }
        if notes:
            entry["notes"] = notes
        partial = self._folder / f".{uuid.uuid4().hex}.partial"
        with self._writing():
            self._folder.mkdir(parents=True, exist_ok=True)
            self._remove_abandoned_files()
            try:
                _write_voice(partial, entry, audio)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
        self.remove_cache_files(name)
        return entry

    def delete(self, name: str) -> None:
        path = self._path(name, "name")
        with self._writing():
            try:
                path.unlink()
            except FileNotFoundError:
                raise _unknown_voice(name, "name") from None
        self.remove_cache_files(name)

    def has(self, name: str) -> bool:
        return self._path(name, "name").exists()

    def cache_file(self, name: str, key: str) -> Path:
        """Returns a file for what is computed from a voice. It goes when the voice is replaced or deleted."""
        return self._folder / f"{self._path(name, 'name').name.removesuffix(SUFFIX)}.{key}{CACHE_SUFFIX}"

    def remove_cache_files(self, name: str, keep: int = 0) -> None:
        """Removes all but the `keep` newest of a voice's cache files."""
        files = self._folder.glob(self.cache_file(name, "*").name)
        with suppress(OSError):  # Another server is removing them too.
            for path in sorted(files, key=lambda path: -path.stat().st_mtime_ns)[keep:]:
                path.unlink()

    def audio(self, name: str, input_name: str) -> bytes:
        """Returns a voice's source audio. Errors name `input_name`, the input that asked for the voice."""
        try:
            with _open_voice(self._path(name, input_name)) as (archive, _):
                return _read_member(archive, "audio", MAX_CLIP_BYTES)
        except FileNotFoundError:
            raise _unknown_voice(name, input_name) from None
        except UnreadableVoice as error:
            raise InvalidInput(input_name, f"{name!r} cannot be used: {error}") from error

    def entries(
        self, only: str = "", checkpoint: Callable[[], None] = lambda: None
    ) -> tuple[list[dict[str, Any]], list[str]]:
        """Returns the voices by name, or `only` that one, and a warning for each file that cannot be read.

        `checkpoint` is called now and then, and may raise to give up a long list.
        """
        entries, warnings = [], []
        paths = [self._path(only, "voice")] if only else sorted(self._folder.glob(f"*{SUFFIX}"))
        for number, path in enumerate(paths, 1):
            if number % 100 == 0:
                checkpoint()
            try:
                with _open_voice(path) as (_, header):
                    entries.append(_checked_entry(header))
            except FileNotFoundError:
                continue  # There is no such voice, or it was deleted after the folder was listed.
            except (UnreadableVoice, RequestError) as error:
                warnings.append(str(error))
        return sorted(entries, key=lambda entry: entry["name"].casefold()), warnings

    def _path(self, name: str, input_name: str) -> Path:
        """Returns the file for a name. Names that differ only in case or in Unicode form share a file."""
        name = name.strip()
        if not 1 <= len(name) <= MAX_NAME or any(unicodedata.category(letter) == "Cc" for letter in name):
            raise InvalidInput(input_name, f"must be 1 to {MAX_NAME} characters, with no control characters")
        return self._folder / (hashlib.sha256(folded_name(name).encode()).hexdigest() + SUFFIX)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Flushes the folder to disk after a change, and turns a failure into a `RequestError`."""
        try:
            yield
            folder = os.open(self._folder, os.O_RDONLY)
            with suppress(OSError):  # Some network file systems cannot flush a folder.
                os.fsync(folder)  # Otherwise a power cut could undo what the caller was told is done.
            os.close(folder)
        except OSError as error:
            raise RequestError(f"the folder of --voices-dir cannot be written: {error.strerror}") from error

    def _remove_abandoned_files(self) -> None:
        """Removes what a killed server left. A recent file may be another server's, still being written."""
        for path in self._folder.glob(".*.partial"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > ABANDONED_SECONDS:
                    path.unlink()


def _write_voice(path: Path, entry: dict[str, Any], audio: bytes) -> None:
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, **entry}
    with path.open("wb") as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("voice.json", json.dumps(header, indent=2))
            archive.writestr("audio", audio)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _open_voice(path: Path) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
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


def _checked_entry(header: dict[str, Any]) -> dict[str, Any]:
    """Returns what the list says of a voice. It raises for a value that would break a reader of it."""
    entry = {key: header[key] for key in LISTED_KEYS}
    if "notes" in header:
        entry["notes"] = header["notes"]
    for text in [*(entry[key] for key in TEXT_KEYS), *itertools.chain(*entry.get("notes", {}).items())]:
        text.encode()
    datetime.fromisoformat(entry["registered"]).timestamp()
    if not math.isfinite(entry["seconds"]) or type(entry["bytes"]) is not int:
        raise ValueError("a length is no number")
    return entry


def _unknown_voice(name: str, input_name: str) -> InvalidInput:
    return InvalidInput(
        input_name, f"must be a registered voice, and there is none called {name!r}", Reason.VOICE_NOT_FOUND
    )
