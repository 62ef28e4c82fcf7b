"""Loads NeMo's grammars for Spanish and Arabic.

Compiling one takes minutes and holds the interpreter's lock, so another process does it, once, into a cache.
To do that ahead of time: python -m indextts_runtime.text.nemo
"""

import logging
import os
import shutil
import signal
import stat
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

LANGUAGES = ("es", "ar")
PACKAGE = "nemo-text-processing"


class NotReady(Exception):
    """A grammar cannot be used yet. The message says why, and what would help."""


class NemoGrammars:
    """Loads each grammar from the cache on first use, and starts compiling one that is not there."""

    def __init__(self) -> None:
        self._loaded: dict[str, Callable[[str], str]] = {}
        self._compilers: dict[str, subprocess.Popen[bytes]] = {}
        self._folder: Path | None = None

    def get(self, language: str) -> Callable[[str], str]:
        """Returns the function that normalises text in this language, or raises `NotReady`."""
        if language not in self._loaded:
            self._folder = self._folder or cache_folder()
            compiled = self._folder / language
            if not compiled.is_dir():
                raise NotReady(self._compile_in_background(language))
            # Loading takes seconds, and if a worker's time limit cut it short it would never end.
            unblocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPROF])
            try:
                self._loaded[language] = _open(language, compiled)
            except Exception as error:  # A damaged file fails in many ways, and the request can do without.
                raise NotReady("NeMo's grammar cannot be loaded; delete its cache on the server") from error
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, unblocked)
        return self._loaded[language]

    def load_compiled(self) -> None:
        """Loads the grammars that are in the cache already."""
        for language in LANGUAGES:
            with suppress(NotReady):
                if (cache_folder() / language).is_dir():
                    self.get(language)

    def _compile_in_background(self, language: str) -> str:
        """Starts the compiler, unless it was started before. Returns the message for `NotReady`."""
        if language not in self._compilers:
            command = [sys.executable, "-X", "utf8", "-P", "-m", __name__, language]
            try:
                self._compilers[language] = subprocess.Popen(command, stdin=subprocess.DEVNULL)
            except OSError:
                return f"NeMo's grammar is not compiled; on the server, run: python -m {__name__}"
        if self._compilers[language].poll():
            return "NeMo's grammar could not be compiled; the server's log says why"
        return "NeMo's grammar is being compiled, which takes a few minutes, once"


def cache_folder() -> Path:
    """Returns a folder for this version of NeMo's grammars, to which no other user can write."""
    try:
        name = f"nemo-{metadata.version(PACKAGE)}"
    except metadata.PackageNotFoundError:
        raise NotReady('NeMo is not installed; add it with: pip install "indextts-triton[nemo]"') from None
    for parent in (user_cache_path("indextts-triton"), _temporary_folder()):
        try:
            parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Another user's files could make the server say anything.
            status = parent.lstat()
            others_can_write = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
            if status.st_uid in (os.getuid(), 0) and not others_can_write:
                (parent / name).mkdir(exist_ok=True)
                return parent / name
        except OSError:
            continue
    raise NotReady("NeMo's grammar has no folder to be compiled in; set XDG_CACHE_HOME to a writable one")


def compile_grammar(language: str) -> None:
    folder = cache_folder()
    with FileLock(folder / f"{language}.lock"):
        if not (folder / language).is_dir():
            partial = folder / f"{language}.partial"
            shutil.rmtree(partial, ignore_errors=True)
            _open(language, partial)
            partial.rename(folder / language)


def _temporary_folder() -> Path:
    return Path(os.environ.get("TMPDIR") or "/tmp") / f"indextts-triton-{os.getuid()}"


def _open(language: str, folder: Path) -> Callable[[str], str]:
    """Loads the grammar from `folder`. NeMo first compiles it into that folder if it is not there."""
    logging.getLogger("NeMo-text-processing").disabled = True  # It would log the text that it cannot read.
    from nemo_text_processing.text_normalization.normalize import Normalizer

    normalizer = Normalizer(input_case="cased", lang=language, cache_dir=str(folder))
    lock = threading.Lock()

    def normalize(text: str) -> str:
        with lock:  # Its parser keeps state.
            return str(normalizer.normalize(text))

    return normalize


if __name__ == "__main__":
    try:
        for requested in sys.argv[1:] or LANGUAGES:
            compile_grammar(requested)
    except NotReady as reason:
        sys.exit(f"error: {reason}")
