"""Notes which files `batch` and `dub` wrote and from what, so that they never replace any other file."""

import hashlib
import os
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from indextts_client.files import writing_whole

from . import records

JOURNAL = ".indextts-batch.jsonl"


class Written(NamedTuple):
    """A file as it was once written, and the seed of its speech."""

    path: Path
    sha256: str
    seed: int | None

    def is_intact(self) -> bool:
        return self.path.is_file() and sha256_of(self.path) == self.sha256


class Journal:
    """Reads and writes the journal of each folder. The threads that deliver lines share one."""

    def __init__(self) -> None:
        self.takes_folder: Path | None = None  # Each file that is written is noted as made from these takes.
        self._lock = threading.Lock()
        self._fingerprints: dict[tuple[Path, str], set[str]] = defaultdict(set)
        self._written: dict[tuple[Path, str], list[Written]] = defaultdict(list)
        self._seeds: dict[Path, int] = {}
        self._takes_folders: dict[Path, Path] = {}
        self._read_folders: set[Path] = set()

    def fingerprints_of(self, path: Path) -> set[str]:
        """Returns the fingerprints that gave the file's present content, if it is one of ours."""
        self._read(path.parent)
        return self._fingerprints[path, sha256_of(path)] if path.is_file() else set()

    def has(self, path: Path, fingerprint: str) -> bool:
        return fingerprint in self.fingerprints_of(path)

    def is_foreign(self, path: Path) -> bool:
        """Tells whether a file is there that somebody else wrote, or has edited."""
        return path.is_file() and not self.fingerprints_of(path)

    def written_from(self, folder: Path, fingerprint: str) -> list[Written]:
        """Returns the folder's files that were ever written from this fingerprint, the latest first."""
        self._read(folder)
        return self._written.get((folder, fingerprint), [])[::-1]

    def last_seed(self, path: Path) -> int | None:
        """Returns the seed of the last file of this name, in any format."""
        self._read(path.parent)
        return self._seeds.get(path.with_suffix(""))

    def takes_of(self, path: Path) -> Path | None:
        """Returns the takes that an output was last made from, or that a script last used."""
        self._read(path.parent)
        return self._takes_folders.get(path)

    def note_script(self, path: Path) -> None:
        self._add(path, {})

    def write(self, path: Path, content: bytes, fingerprints: list[str], seed: int | None = None) -> None:
        with self.writing(path, fingerprints, seed) as file:
            file.write(content)

    @contextmanager
    def writing(self, path: Path, fingerprints: list[str], seed: int | None = None) -> Iterator[IO[bytes]]:
        """Writes the entries before the file gets its name, so that no file of ours is ever without one."""
        with writing_whole(path) as file:
            yield file
            file.seek(0)
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
            if path.is_file() or not path.exists():  # A pipe or a device holds nothing to vouch for.
                for fingerprint in fingerprints:
                    self._add(path, {"fingerprint": fingerprint, "sha256": sha256, "seed": seed})

    def _add(self, path: Path, facts: dict[str, Any]) -> None:
        entry = {"file": path.name, **facts}
        if self.takes_folder:  # A relative path lets the whole project move.
            entry["takes"] = os.path.relpath(self.takes_folder.resolve(), path.parent.resolve())
        self._read(path.parent)
        with self._lock:
            records.append(path.parent / JOURNAL, entry)
            self._note(path.parent, entry)

    def _read(self, folder: Path) -> None:
        with self._lock:
            if folder not in self._read_folders:
                for entry in records.entries(folder / JOURNAL):
                    with suppress(*records.DAMAGE):
                        self._note(folder, entry)
                self._read_folders.add(folder)

    def _note(self, folder: Path, entry: dict[str, Any]) -> None:
        path = folder / entry["file"]
        if "takes" in entry:
            self._takes_folders[path] = folder / entry["takes"]
        if "sha256" in entry:
            seed = None if entry["seed"] is None else int(entry["seed"])
            self._fingerprints[path, entry["sha256"]].add(entry["fingerprint"])
            self._written[folder, entry["fingerprint"]].append(Written(path, entry["sha256"], seed))
            if seed is not None:  # Subtitles share the audio's stem, and have no seed.
                self._seeds[path.with_suffix("")] = seed


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
