"""Writes files so that a failure never leaves half of one."""

import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

if sys.platform != "win32":
    import fcntl


def write_whole(path: Path, content: bytes) -> None:
    with writing_whole(path) as file:
        file.write(content)


@contextmanager
def writing_whole(path: Path) -> Iterator[IO[bytes]]:
    """Yields a file that can seek and be read. Its content reaches `path` only if the block succeeds."""
    if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
        with tempfile.TemporaryFile() as spool, path.open("wb") as device:
            yield spool
            spool.seek(0)
            shutil.copyfileobj(spool, device)
        return
    path = path.resolve()  # The file behind a link is replaced, and the link stays.
    path.parent.mkdir(parents=True, exist_ok=True)
    with _claimed_partial(path.parent) as partial:
        with partial.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)


def remove_abandoned(folder: Path) -> None:
    """Removes the partial files of writers that were killed. A living writer holds a lock on its own."""
    for path in folder.glob(f".{'[0-9a-f]' * 32}.partial"):
        with suppress(OSError), ExitStack() as stack:
            if sys.platform != "win32":  # Windows itself removes no file that is open.
                fcntl.flock(stack.enter_context(path.open("r+b")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()


@contextmanager
def _claimed_partial(folder: Path) -> Iterator[Path]:
    with ExitStack() as stack:
        while True:
            partial = folder / f".{uuid.uuid4().hex}.partial"
            stack.callback(partial.unlink, missing_ok=True)
            partial.touch()
            if sys.platform != "win32":
                with suppress(OSError):  # Where nobody can lock a file, nobody removes it either.
                    fcntl.flock(stack.enter_context(partial.open("r+b")), fcntl.LOCK_EX)
            if partial.exists():  # Until it was locked, it looked abandoned.
                break
        yield partial
