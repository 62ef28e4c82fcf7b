"""Finds the folders that hold a script's takes, also after its output has been renamed or moved."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from indextts_client.files import remove_abandoned

from ..console import note
from ..errors import CommandError
from ..files.journal import Journal
from .script import SCRIPTS
from .store import Takes

HIDDEN_TAKES = ".indextts-takes"
PATTERNS = ("*.takes", HIDDEN_TAKES)


class Places:
    """Knows where a run's takes may be. A track has a folder of its own, and single files share one."""

    def __init__(
        self, script: Path, outputs: Sequence[Path], is_track: bool, named: Path | None, journal: Journal
    ) -> None:
        self.script, self._outputs, self._named, self._journal = script.resolve(), outputs, named, journal
        if named and named.exists() and not named.is_dir():
            raise CommandError(f"--takes must be a folder, and {named} is not")
        self._usual = [track_folder(each) if is_track else each.parent / HIDDEN_TAKES for each in outputs]

    def has_any(self) -> bool:
        return bool(_existing([self._named]) if self._named else self._own() or self._near())

    def open(self, lines: int, lines_in: Callable[[Takes], int]) -> Takes:
        """Opens the outputs' own takes. If they have none, it looks for takes that have most of the lines."""
        if folders := [self._named] if self._named else self._own():
            return Takes(folders)
        most, best = 0, Takes(self._usual[:1])
        for folder in self._near():
            with suppress(
                CommandError, OSError
            ):  # Whatever is wrong with another script's takes is not ours.
                takes = Takes([folder])
                is_last_used = folder in _existing([self._journal.takes_of(self.script)])
                if (found := lines_in(takes)) and is_last_used:
                    most, best = found, takes
                    break
                if found > most and 2 * found >= lines:
                    most, best = found, takes
        if most:
            note(f"the takes are those in {best.home}; --takes names another folder")
        return best

    def move_in(self, home: Path) -> None:
        """Clears away what killed runs left, and has the journals lead to the takes from now on."""
        for folder in {home, home / SCRIPTS, *(output.resolve().parent for output in self._outputs)}:
            remove_abandoned(folder)
        self._journal.takes_folder = home
        # The script's folder gets a journal only if no search from there would find the takes.
        last_used = self._journal.takes_of(self.script)
        is_near = self.script.parent in home.resolve().parents[:2] and any(map(home.match, PATTERNS))
        if self.script.is_file() and (last_used.resolve() != home.resolve() if last_used else not is_near):
            with suppress(OSError):  # A script may be on a disk that cannot be written.
                self._journal.note_script(self.script)

    def _own(self) -> list[Path]:
        return _existing(
            [*dict.fromkeys(self._usual), *dict.fromkeys(map(self._journal.takes_of, self._outputs))]
        )

    def _near(self) -> list[Path]:
        """Returns the script's last takes, and then those near the output or the script, newest first."""
        beside = {self.script.parent, *(output.parent for output in self._outputs)}
        found = [path for folder in beside for pattern in PATTERNS for path in folder.glob(pattern)]
        if self.script.is_file():
            found += [path for pattern in PATTERNS for path in self.script.parent.glob(f"*/{pattern}")]
        newest_first = sorted(_existing(found), key=lambda folder: -folder.stat().st_mtime_ns)
        return _existing([self._journal.takes_of(self.script), *newest_first])


def track_folder(track: Path) -> Path:
    return track.with_name(f"{track.stem}.takes")


def _existing(folders: Iterable[Path | None]) -> list[Path]:
    return list(dict.fromkeys(folder.resolve() for folder in folders if folder and folder.is_dir()))
