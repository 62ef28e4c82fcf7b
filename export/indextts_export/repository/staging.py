"""Builds a repository beside its destination, and moves it into place only once it is whole."""

import ctypes
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from indextts_runtime.manifest.discovery import is_repository, manifest_paths

from ..errors import ExportError
from .edits import added_files, keep_edits

# These are Linux's constants for renameat2.
AT_FDCWD = -100
RENAME_EXCHANGE = 2


def check_destination(destination: Path) -> None:
    """Refuses a destination that holds something else, or that cannot be replaced by a rename."""
    destination = destination.resolve()
    occupied = destination.exists() and (not destination.is_dir() or any(destination.iterdir()))
    if occupied and not is_repository(destination):
        raise ExportError(f"{destination} is neither empty nor an exported repository; choose another --out")
    if os.path.ismount(destination) or destination == Path.cwd():
        raise ExportError(f"{destination} cannot be replaced as a whole; give --out a folder inside it")


@contextmanager
def staged(destination: Path, without: Collection[str] = ()) -> Iterator[Path]:
    """Yields an empty folder. If the block ends without error, that folder replaces `destination`.

    What the block did not write carries over, other parts and the user's additions alike, except `without`.
    """
    destination = destination.resolve()
    check_destination(destination)
    destination.parent.mkdir(parents=True, exist_ok=True)
    work = destination.with_name(f".{destination.name}.partial")
    fresh = work / "new"
    previous = work / "previous"
    lock = FileLock(work / "lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise ExportError(f"another export is writing {destination}") from None
    try:
        _restore(previous, destination)  # A killed export may have left anything here.
        shutil.rmtree(fresh, ignore_errors=True)
        fresh.mkdir()
        yield fresh
        if destination.exists():
            _carry_over(destination, fresh, without)
        _flush(fresh)
        _replace(fresh, destination, previous)
    finally:
        _restore(previous, destination)
        _discard(fresh)
        shutil.rmtree(work, ignore_errors=True)
        lock.release()


def set_aside(folder: Path, place: Path) -> None:
    """Moves a model's folder out of its repository, in one step that no other export can come between."""
    with staged(folder.parent, without=[folder.name]):
        shutil.copytree(folder, place, symlinks=True, copy_function=_link)


def _restore(previous: Path, destination: Path) -> None:
    """Puts the previous repository back if nothing has taken its place, and otherwise deletes it."""
    if is_repository(previous) and not destination.exists():
        previous.rename(destination)
    _discard(previous)


def _discard(repository: Path) -> None:
    for manifest in manifest_paths(repository):
        manifest.unlink()  # Manifests go first, so that what remains never looks complete.
    shutil.rmtree(repository, ignore_errors=True)


def _carry_over(old: Path, fresh: Path, without: Collection[str]) -> None:
    keep_edits(old, fresh)
    models = [entry.name for entry in fresh.iterdir()]
    # Triton looks beside a model's version folder for `warmup/` and `configs/`.
    beside = [f"{model}/{entry.name}" for model in models for entry in (old / model).glob("*")]
    others = [entry.name for entry in old.iterdir() if entry.name not in without]
    for name in (*beside, *added_files(old, models), *others):
        _link_if_missing(old / name, fresh / name)


def _link_if_missing(source: Path, target: Path) -> None:
    if os.path.lexists(target):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target, symlinks=True, copy_function=_link)
    else:
        _link(source, target)


def _link(source: str | Path, target: str | Path) -> None:
    """Makes a hard link, which costs neither time nor space, or a copy where that is not possible."""
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:
        shutil.copy2(source, target, follow_symlinks=False)


def _flush(folder: Path) -> None:
    """Syncs the folder to disk. Otherwise a power cut could keep the rename and lose the contents."""
    for path in [folder, *folder.rglob("*")]:
        if not path.is_symlink():
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _replace(fresh: Path, destination: Path, previous: Path) -> None:
    if destination.exists():
        if _exchange(fresh, destination):
            return
        destination.rename(previous)
    fresh.rename(destination)


def _exchange(first: Path, second: Path) -> bool:
    """Swaps two folders in one step where the file system can, and says whether it did."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    if rename is None:
        return False
    return rename(AT_FDCWD, bytes(first), AT_FDCWD, bytes(second), RENAME_EXCHANGE) == 0
