"""Remembers a script as it was last run: its lines in their order, and the takes that each has had."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from indextts_client.files import write_whole

from ..files import records
from .fingerprints import digest

SCRIPTS = "scripts"
MOST_COMPARED = 50  # A program may give each run a script of another name.


@dataclass
class Entry:
    """One line. `keys` ends with the take that it has now, and `label` is its output or its cue's time."""

    fingerprint: str
    text: str
    label: str
    keys: list[str] = field(default_factory=list)
    is_deleted: bool = False  # It is remembered in case it comes back.


class Script:
    """One script's file among the takes, which several scripts may share."""

    def __init__(self, source: Path, folders: Sequence[Path]) -> None:
        paths = [
            folder / SCRIPTS / f"{digest(os.path.relpath(source.resolve(), folder.resolve()))}.jsonl"
            for folder in folders
        ]
        self._path = next(filter(Path.exists, paths), paths[0])
        self._others = [path for folder in folders for path in (folder / SCRIPTS).glob("*.jsonl")]
        self.folder = self._path.parents[1]

    def earlier(self, texts: set[str]) -> list[Entry]:
        """Returns the lines of the last run. A script with a new name has those of the one most like it."""
        if self._path.exists():
            return _read(self._path)

        def shared(entries: list[Entry]) -> int:
            return len(texts & {entry.text for entry in entries if not entry.is_deleted})

        newest_first = sorted(self._others, key=lambda path: -path.stat().st_mtime_ns)
        likest = max(map(_read, newest_first[:MOST_COMPARED]), key=shared, default=[])
        return likest if 2 * shared(likest) >= min(len(texts), len(likest)) else []

    def save(self, entries: list[Entry]) -> None:
        if entries != _read(self._path):
            lines = (
                records.encoded({"number": number, **asdict(each)}) for number, each in enumerate(entries)
            )
            write_whole(self._path, b"".join(lines))

    def update(self, number: int, entry: Entry) -> None:
        records.append(self._path, {"number": number, **asdict(entry)})


def _read(path: Path) -> list[Entry]:
    entries = {}
    for each in records.entries(path):
        with suppress(*records.DAMAGE):
            fingerprint, text, label = (str(each[name]) for name in ("fingerprint", "text", "label"))
            keys = list(map(str, each["keys"]))
            entries[int(each["number"])] = Entry(fingerprint, text, label, keys, bool(each["is_deleted"]))
    return [entries[number] for number in sorted(entries)]
