"""What a run keeps on disk, so that the next run can resume. docs/use/command-line.md has the formats."""

import hashlib
import io
import json
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from indextts_client import Speech
from indextts_client.files import write_whole

from ..errors import CommandError, Exit
from .utterances import Utterance

FORMAT_VERSION = 1
JOURNAL = ".indextts-batch.jsonl"
HIDDEN_TAKES = ".indextts-takes"
INDEX = "index.jsonl"
DAMAGE = (ValueError, KeyError, TypeError, OverflowError, RecursionError)  # A damaged line raises these.


class MadeBy(NamedTuple):
    """Names the model that made a take, and holds a digest of how the server read its text."""

    model: str
    reading: str


class Record(NamedTuple):
    """Says that the line `name`, with this fingerprint, was given the take `key`."""

    name: str
    fingerprint: str
    key: str
    seed: int
    made_by: MadeBy


def takes_folder(track: Path) -> Path:
    return track.with_name(f"{track.stem}.takes")


class Takes:
    """Utterances as the server gave them, kept in one folder with an index of their lines."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._by_fingerprint: dict[str, Record] = {}
        self._by_name: dict[str, Record] = {}
        for entry in _entries(folder / INDEX):
            with suppress(*DAMAGE):
                name, fingerprint, key = (str(entry[field]) for field in ("name", "fingerprint", "key"))
                self._note(Record(name, fingerprint, key, int(entry["seed"]), MadeBy(*entry["origin"])))

    def latest(self, line: Utterance) -> Record | None:
        return self._by_fingerprint.get(line.fingerprint)

    def earlier_seed(self, line: Utterance) -> int | None:
        """Returns the seed of the line's last take, or else of the last that a line of its name had."""
        if record := self.latest(line) or self._by_name.get(line.name):
            return record.seed
        return self._unlisted_seeds.get(line.text)

    def load(self, key: str) -> Speech | None:
        path = self.folder / f"{key}.npz"
        try:
            with path.open("rb") as file, np.load(file) as take:
                _check_version(int(take["format_version"]), path)
                details = json.loads(take["details"].item())
                speech = Speech(take["samples"], int(take["sample_rate"]), take["codes"], details)
                # NumPy stops at the end of an array, which a damaged header can put before the checksum.
                return None if take.zip.testzip() else speech
        except CommandError:
            raise
        except Exception:  # One flipped bit makes `zipfile` and NumPy raise any of a dozen types.
            return None  # A take that is absent or damaged is spoken again.

    def require(self, key: str) -> Speech:
        if not (speech := self.load(key)):
            raise CommandError(f"a take has gone from {self.folder}; run the command again", Exit.MISSING)
        return speech

    def save(self, record: Record, speech: Speech) -> None:
        file = io.BytesIO()
        np.savez(
            file,
            format_version=FORMAT_VERSION,
            samples=speech.samples,
            sample_rate=speech.sample_rate,
            codes=speech.codes,
            details=json.dumps(speech.details),
        )
        write_whole(self.folder / f"{record.key}.npz", file.getvalue())
        entry = {"name": record.name, "fingerprint": record.fingerprint, "key": record.key}
        made_by = [record.made_by.model, record.made_by.reading]
        _append(self.folder / INDEX, entry | {"seed": record.seed, "origin": made_by})
        self._note(record)

    def _note(self, record: Record) -> None:
        self._by_fingerprint[record.fingerprint] = self._by_name[record.name] = record

    @cached_property
    def _unlisted_seeds(self) -> dict[str, int]:
        """Maps the text of each take from before there was an index to the seed of its newest."""
        listed = {entry.get("key") for entry in _entries(self.folder / INDEX)}
        paths = sorted(self.folder.glob("*.npz"), key=lambda path: path.stat().st_mtime_ns)
        takes = filter(None, (self.load(path.stem) for path in paths if path.stem not in listed))
        return {"".join(segment.text for segment in take.segments): take.seed for take in takes}


class Journal:
    """Notes which files `batch` wrote and from what, so that it never replaces any other file.

    The threads that deliver lines share one.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._fingerprints: dict[tuple[Path, str], set[str]] = defaultdict(set)
        self._seeds: dict[Path, int] = {}
        self._read_folders: set[Path] = set()

    def fingerprints_of(self, path: Path) -> set[str]:
        """Returns the fingerprints that gave the file's present content, if `batch` wrote it."""
        self._read(path.parent)
        return self._fingerprints[path, _sha256(path)] if path.is_file() else set()

    def has(self, path: Path, fingerprint: str) -> bool:
        return fingerprint in self.fingerprints_of(path)

    def last_seed(self, path: Path) -> int | None:
        """Returns the seed of the last file of this name, in any format."""
        self._read(path.parent)
        return self._seeds.get(path.with_suffix(""))

    def write(self, path: Path, content: bytes, fingerprints: list[str], seed: int | None = None) -> None:
        """Writes the entries before the file, so that no file of ours is ever without one."""
        path.parent.mkdir(parents=True, exist_ok=True)
        self._read(path.parent)
        sha256 = hashlib.sha256(content).hexdigest()
        with self._lock:
            for fingerprint in fingerprints:
                entry = {"file": path.name, "fingerprint": fingerprint, "sha256": sha256, "seed": seed}
                _append(path.parent / JOURNAL, entry)
                self._fingerprints[path, sha256].add(fingerprint)
        write_whole(path, content)

    def _read(self, folder: Path) -> None:
        with self._lock:
            if folder in self._read_folders:
                return
            for entry in _entries(folder / JOURNAL):
                with suppress(*DAMAGE):
                    path = folder / entry["file"]
                    self._fingerprints[path, entry["sha256"]].add(entry["fingerprint"])
                    if entry["seed"] is not None:  # Subtitles share the audio's stem, and have no seed.
                        self._seeds[path.with_suffix("")] = int(entry["seed"])
            self._read_folders.add(folder)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _append(path: Path, entry: dict[str, Any]) -> None:
    with path.open("a", encoding="ascii") as file:
        # The last line may have been cut off before its end.
        file.write("\n" + json.dumps({"format_version": FORMAT_VERSION, **entry}))


def _entries(path: Path) -> Iterator[dict[str, Any]]:
    """Yields the lines of a journal or an index that are whole."""
    for line in path.read_bytes().splitlines() if path.is_file() else []:
        with suppress(*DAMAGE):
            entry = json.loads(line)
            _check_version(int(entry["format_version"]), path)
            yield entry


def _check_version(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise CommandError(
            f"{path} has format version {version}, and this release reads version {FORMAT_VERSION}; "
            "upgrade indextts-triton"
        )
