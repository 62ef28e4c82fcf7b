"""Stores named voices, and the versions that they replaced, in a folder that several servers may share.

All files of a voice start with a hash of its name, so a name is never a path. A change locks the folder
and ends in one rename, so a reader needs no lock, and nothing is remembered between calls.
An owner's private voices are a store of their own, in a subfolder, where no earlier release looks.
"""

import hashlib
import os
import shutil
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from indextts_protocol.errors import Reason
from indextts_protocol.voices import folded_name

from ..errors import InvalidInput, RequestError, Unavailable
from ..settings import Settings
from .voice_file import Entry, UnreadableVoice, read_audio, read_entry, write_voice

SUFFIX = ".voice.zip"
REPLACED_SUFFIX = ".replaced.zip"
CACHE_SUFFIX = ".cache"
LOCK = ".lock"
LOCK_SECONDS = 10
PARTIAL = ".change.partial"
PRIVATE = "private"
MAX_NAME = 100
# It is given the voice that is about to change, while the folder is locked, and may raise to refuse that.
Guard = Callable[[Entry], None]


def _allow(entry: Entry) -> None:
    pass


@dataclass(frozen=True)
class VoiceStore:
    """Reads and changes the voices in one folder."""

    _folder: Path
    _is_private: bool = False

    @classmethod
    def of(cls, settings: Settings) -> "VoiceStore":
        """Returns the store in `--voices-dir`, or else the one in the user's data folder."""
        default = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share", "indextts-triton", "voices")
        # `Path.expanduser` would raise for a user who has no home folder.
        return cls(Path(os.path.expanduser(settings.voices_dir or default)))  # noqa: PTH111

    def private_to(self, owner: str) -> "VoiceStore":
        return VoiceStore(self._folder / PRIVATE / hashlib.sha256(owner.encode()).hexdigest(), True)

    def register(
        self,
        name: str,
        audio: bytes,
        seconds: float,
        description: str = "",
        notes: dict[str, str] | None = None,
        replace: bool = True,
        owner: str = "",
        guard: Guard = _allow,
    ) -> Entry:
        """Stores a voice, and keeps any other of that name. The entry names that one as `replaced`."""
        path = self._path(name)
        entry: Entry = {
            "name": name.strip(),
            "description": description,
            "registered": datetime.now(UTC).isoformat(timespec="seconds"),
            "seconds": round(seconds, 2),
            "bytes": len(audio),
            "sha256": hashlib.sha256(audio).hexdigest(),
        } | {key: value for key, value in {"notes": notes, "owner": owner}.items() if value}
        with self._changing():
            if not path.exists():
                self._erase(name)  # A server of an earlier release deletes only the files that it knows.
                self._write(path, entry, audio)
                return entry
            earlier = _entry_or_name(path, name)
            if not replace:
                raise _taken(earlier)
            guard(earlier)
            # A program that registers the same voice at each start must not bury the versions before it.
            if earlier | {"registered": entry["registered"]} != entry:
                self._keep(name, max(self._replaced(name), default=0) + 1)
            self._write(path, entry, audio)
            self.remove_cache_files(name)
        return entry | {"replaced": earlier["name"]}

    def restore(self, name: str, guard: Guard = _allow) -> Entry:
        """Brings back the version that was replaced last. The present one is kept, behind all the others."""
        path = self._path(name)
        with self._changing():
            if not path.exists():
                raise _unknown_voice(name, "name")
            guard(present := _entry_or_name(path, name))
            if not (versions := self._replaced(name)):
                raise InvalidInput("name", f"{name!r} has replaced no voice", Reason.NOTHING_TO_RESTORE)
            newest = versions[max(versions)]
            with _named_errors(name, "name"):
                entry = read_entry(newest)
                read_audio(newest)  # A sound voice must not give way to a damaged one.
            self._keep(name, min(versions) - 1)
            newest.replace(path)
            self.remove_cache_files(name)
        return entry | {"replaced": present["name"]}

    def edit(self, name: str, change: Callable[[Entry], Entry]) -> Entry:
        """Stores what `change` makes of a voice's entry. No other server's change can come between."""
        path = self._path(name)
        with self._changing():
            with _named_errors(name, "name"):
                entry, audio = change(read_entry(path)), read_audio(path)
            self._write(path, entry, audio)
        return entry

    def move(self, name: str, target: "VoiceStore", guard: Guard) -> Entry:
        """Moves a voice and its earlier versions between the shared store and a private one."""
        path = self._path(name)
        first, second = sorted([self, target], key=lambda store: store._folder)
        with first._changing(), second._changing():
            guard(entry := self.entry(name))
            if target.has(name):
                raise _taken(_entry_or_name(target._path(name), name))
            target._erase(name)
            for version in self._replaced(name).values():  # Copied, so that a move cut short loses none.
                target._copy(version, target._folder / version.name)
            path.replace(target._path(name))
            self._erase(name)
        return entry

    def delete(self, name: str, guard: Guard = _allow) -> None:
        """Erases a voice, its earlier versions and its caches."""
        with self._changing():
            if existed := self.has(name):
                guard(_entry_or_name(self._path(name), name))
            self._erase(name)
        if not existed:
            raise _unknown_voice(name, "name")

    def has(self, name: str, input_name: str = "name") -> bool:
        return self._path(name, input_name).exists()

    def has_clip(self, name: str, sha256: str) -> bool:
        """Tells whether the voice is still there, and still has the clip with this digest."""
        with suppress(FileNotFoundError, UnreadableVoice, RequestError):
            return bool(read_entry(self._path(name))["sha256"] == sha256)
        return False

    def cache_file(self, name: str, key: str) -> Path:
        """Returns a file for what is computed from a voice. It goes when the voice is replaced or deleted."""
        return self._beside(name, f"{key}{CACHE_SUFFIX}")

    def remove_cache_files(self, name: str, keep: int = 0) -> None:
        """Removes all but the `keep` newest of a voice's cache files."""
        files = list(self._folder.glob(self.cache_file(name, "*").name))
        with suppress(OSError):  # Another server is removing them too.
            newest = sorted(files, key=lambda path: -path.stat().st_mtime_ns)[:keep] if keep else []
            for path in set(files) - set(newest):
                path.unlink(missing_ok=True)

    def entry(self, name: str) -> Entry:
        with _named_errors(name, "name"):
            return read_entry(self._path(name))

    def audio(self, name: str, input_name: str) -> bytes:
        """Returns a voice's source audio. Errors name `input_name`, the input that asked for the voice."""
        with _named_errors(name, input_name):
            return read_audio(self._path(name, input_name))

    def entries(
        self, only: str = "", checkpoint: Callable[[], None] = lambda: None
    ) -> tuple[list[Entry], list[str]]:
        """Returns the voices by name, or `only` that one, and a warning for each file that cannot be read.

        `checkpoint` is called now and then, and may raise to give up a long list.
        """
        entries, warnings = [], []
        paths = [self._path(only, "voice")] if only else sorted(self._folder.glob(f"*{SUFFIX}"))
        for number, path in enumerate(paths, 1):
            if number % 100 == 0:
                checkpoint()
            try:
                entries.append(read_entry(path))
            except FileNotFoundError:
                continue  # There is no such voice, or it was deleted after the folder was listed.
            except (UnreadableVoice, RequestError) as error:
                warnings.append(str(error))
        return sorted(entries, key=lambda entry: entry["name"].casefold()), warnings

    def _path(self, name: str, input_name: str = "name") -> Path:
        """Returns the file for a name. Names that differ only in case or in Unicode form share a file."""
        name = name.strip()
        if not 1 <= len(name) <= MAX_NAME or any(unicodedata.category(letter) == "Cc" for letter in name):
            raise InvalidInput(input_name, f"must be 1 to {MAX_NAME} characters, with no control characters")
        return self._folder / (hashlib.sha256(folded_name(name).encode()).hexdigest() + SUFFIX)

    def _beside(self, name: str, ending: str) -> Path:
        return self._folder / f"{self._path(name).name.removesuffix(SUFFIX)}.{ending}"

    def _replaced(self, name: str) -> dict[int, Path]:
        """Returns a voice's earlier versions by their numbers. The highest is the first to be restored."""
        paths = self._folder.glob(self._beside(name, f"*{REPLACED_SUFFIX}").name)
        numbered = ((path.name.split(".")[1], path) for path in paths)
        return {int(number): path for number, path in numbered if number.removeprefix("-").isdecimal()}

    def _keep(self, name: str, number: int) -> None:
        """Copies a voice's file, whatever its state. A rename would leave a moment without the voice."""
        self._copy(self._path(name), self._beside(name, f"{number}{REPLACED_SUFFIX}"))

    def _copy(self, original: Path, path: Path) -> None:
        with original.open("rb") as source, (self._folder / PARTIAL).open("wb") as copy:
            shutil.copyfileobj(source, copy)
            copy.flush()
            os.fsync(copy.fileno())
        (self._folder / PARTIAL).replace(path)

    def _write(self, path: Path, entry: Entry, audio: bytes) -> None:
        write_voice(self._folder / PARTIAL, entry, audio)
        (self._folder / PARTIAL).replace(path)

    def _erase(self, name: str) -> None:
        """The earlier versions go first, so that a deletion that was cut short can be asked for again."""
        for path in [*self._replaced(name).values(), self._path(name)]:
            path.unlink(missing_ok=True)
        for path in self._folder.glob(self.cache_file(name, "*").name):
            path.unlink(missing_ok=True)

    def _make_folder(self) -> None:
        """A private folder gets the mode of the shared one, which says who may run a server on the store."""
        is_new = not self._folder.exists()
        self._folder.mkdir(parents=True, exist_ok=True)
        if is_new and self._is_private:
            for folder in (self._folder.parent, self._folder):
                with suppress(OSError):  # Another user made it, or the file system has no modes.
                    shutil.copymode(self._folder.parents[1], folder)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Locks the folder, flushes it to disk afterwards, and turns a failure into a `RequestError`."""
        try:
            self._make_folder()
            with _locked(self._folder / LOCK):
                for path in self._folder.glob(".*.partial"):  # With the lock, any is a killed server's.
                    path.unlink(missing_ok=True)
                try:
                    yield
                finally:
                    (self._folder / PARTIAL).unlink(missing_ok=True)
            folder = os.open(self._folder, os.O_RDONLY)
            with suppress(OSError):  # Some network file systems cannot flush a folder.
                os.fsync(folder)  # Otherwise a power cut could undo what the caller was told is done.
            os.close(folder)
        except OSError as error:
            raise RequestError(f"the folder of --voices-dir cannot be written: {error.strerror}") from error


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    try:
        with FileLock(path, timeout=LOCK_SECONDS, mode=0o666):  # The other servers may run as other users.
            yield
    except Timeout:
        raise Unavailable("another server is changing the voices; try again shortly") from None


def _entry_or_name(path: Path, name: str) -> Entry:
    """Returns the entry of a voice that is about to give way, which it may do because it is damaged."""
    with suppress(UnreadableVoice, RequestError):
        return read_entry(path)
    return {"name": name.strip()}


@contextmanager
def _named_errors(name: str, input_name: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise _unknown_voice(name, input_name) from None
    except UnreadableVoice as error:
        raise InvalidInput(input_name, f"{name!r} cannot be used: {error}") from error


def _taken(entry: Entry) -> InvalidInput:
    return InvalidInput("name", f"is taken by the voice {entry['name']!r}", Reason.VOICE_EXISTS)


def _unknown_voice(name: str, input_name: str) -> InvalidInput:
    return InvalidInput(
        input_name, f"must be a registered voice, and there is none called {name!r}", Reason.VOICE_NOT_FOUND
    )
