"""Keeps utterances as the server gave them. A take's file is written once, and never replaced or deleted."""

import json
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from indextts_client import Speech
from indextts_client.files import writing_whole

from ..errors import CommandError, Exit
from ..files import records
from .fingerprints import Request

T = TypeVar("T")
INDEX = "index.jsonl"


@dataclass(frozen=True)
class Take:
    """Says what was asked for when a take was made, and what the server made of that."""

    key: str
    seed: int
    request: Request
    model: str
    reading: str  # This is a digest of the words that the server read.
    fit: tuple[float, ...] = ()  # A cue that had to be hurried has its seconds and its --max-speed.

    @classmethod
    def read(cls, entry: dict[str, Any]) -> "Take":
        asked, (model, reading) = entry["request"], map(str, entry["origin"])
        request = Request(**asked | {"text": str(asked["text"]), "controls": dict(asked["controls"])})
        return cls(_checked_key(entry), int(entry["seed"]), request, model, reading, tuple(entry["fit"]))

    def entry(self) -> dict[str, Any]:
        made = {"key": self.key, "seed": self.seed, "origin": [self.model, self.reading]}
        return made | {"request": asdict(self.request), "fit": self.fit}


class OldTake(NamedTuple):
    """What the index of 0.2.0 says of a take. It names the line and its request, but does not hold them."""

    key: str
    seed: int
    name: str
    model: str
    reading: str


def new_key(seed: int) -> str:
    return f"{seed}-{uuid.uuid4().hex[:16]}"


class Takes:
    """The takes in one or more folders, each with its index. New ones go into `home`."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders, self.home = folders, folders[0]
        self.old: dict[str, OldTake] = {}  # These are by the fingerprints of their time.
        self.default_voices: set[str] = set()
        self._takes: dict[str, Take] = {}
        self._keys_of: dict[tuple[str, int | None], dict[str, None]] = defaultdict(dict)
        self._folder_of: dict[str, Path] = {}
        self._lock = threading.Lock()
        for folder in reversed(folders):  # The first folder has the last word.
            self._read(folder)

    def get(self, key: str) -> Take | None:
        return self._takes.get(key)

    def of(self, fingerprint: str, seed: int | None = None) -> Iterator[Take]:
        """Yields a request's takes, or those with one seed, the newest first."""
        return (self._takes[key] for key in reversed(self._keys_of.get((fingerprint, seed), {})))

    def has_file(self, key: str) -> bool:
        return key in self._folder_of

    def unlisted(self) -> list[str]:
        """Returns the keys of the files that no index has, as those of 0.1.0, the oldest first."""
        keys = self._folder_of.keys() - self._takes.keys() - {old.key for old in self.old.values()}
        return sorted(keys, key=lambda key: self._path(key).stat().st_mtime_ns)

    def details(self, key: str) -> dict[str, Any] | None:
        return self._from_file(key, lambda take: dict(json.loads(take["details"].item())))

    def load(self, key: str) -> Speech | None:
        """Returns None for a take that is absent or damaged, which is then spoken again."""

        def whole(take: Any) -> Speech | None:
            details = json.loads(take["details"].item())
            speech = Speech(take["samples"], int(take["sample_rate"]), take["codes"], details)
            # NumPy stops at the end of an array, which a damaged header can put before the checksum.
            return None if take.zip.testzip() else speech

        return self._from_file(key, whole)

    def require(self, key: str) -> Speech:
        if not (speech := self.load(key)):
            raise CommandError(f"a take has gone from {self.home}; run the command again", Exit.MISSING)
        return speech

    def save(self, take: Take, speech: Speech) -> None:
        with writing_whole(self._path(take.key)) as file:
            np.savez(
                file,
                format_version=records.FORMAT_VERSION,
                samples=speech.samples,
                sample_rate=speech.sample_rate,
                codes=speech.codes,
                details=json.dumps(speech.details),
                take=json.dumps(take.entry()),
            )
        self._folder_of[take.key] = self.home
        self.add_to_index(take)

    def add_to_index(self, take: Take) -> None:
        with self._lock:
            records.append(self._path(take.key).with_name(INDEX), take.entry())
            self.note(take)

    def note(self, take: Take) -> None:
        """Knows a take from now on, without writing anything."""
        self.default_voices.add(take.request.default_voice)
        self._takes[take.key] = take
        for seed in (take.seed, None):
            self._keys_of[take.request.fingerprint, seed][take.key] = None

    def _path(self, key: str) -> Path:
        return self._folder_of.get(key, self.home) / f"{key}.npz"

    def _read(self, folder: Path) -> None:
        paths = list(folder.glob("*.npz"))
        self._folder_of |= {path.stem: folder for path in paths}
        for entry in records.entries(folder / INDEX):
            with suppress(*records.DAMAGE):
                if "request" in entry:
                    self.note(Take.read(entry))
                else:
                    model, reading = map(str, entry["origin"])
                    old = OldTake(_checked_key(entry), int(entry["seed"]), str(entry["name"]), model, reading)
                    self.old.pop(entry["fingerprint"], None)  # They stay in the order of their age.
                    self.old[entry["fingerprint"]] = old
        # A run was killed before it listed these, or the index is damaged. Each holds its own entry.
        missed = [path for path in paths if "-" in path.stem and path.stem not in self._takes]
        for path in sorted(missed, key=lambda path: path.stat().st_mtime_ns):
            if take := self._from_file(path.stem, lambda file: Take.read(json.loads(file["take"].item()))):
                self.note(take)

    def _from_file(self, key: str, read: Callable[[Any], T]) -> T | None:
        path = self._path(key)
        try:
            with path.open("rb") as file, np.load(file) as take:
                records.check_version(int(take["format_version"]), path)
                return read(take)
        except CommandError:
            raise
        except Exception:  # One flipped bit makes `zipfile` and NumPy raise any of a dozen types.
            return None


def _checked_key(entry: dict[str, Any]) -> str:
    if not (key := str(entry["key"])).replace("-", "").isalnum():
        raise ValueError("a key is part of a file's name")
    return key
