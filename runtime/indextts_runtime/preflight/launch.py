"""Runs the preflight in a process of its own, which leaves nothing on the GPU when it ends."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from ..errors import EngineError, SetupError
from ..repository.parts import Part, open_parts, within_free_memory
from ..settings import Settings
from .first_start import check_part, how_it_ended

MODULE = f"{__package__}.launch"


def preflight(root: Path, settings: Settings, fingerprints: Collection[str] = ()) -> Settings:
    """Checks the parts that have these fingerprints, or all. Returns the settings to serve with.

    It raises `EngineError` if an engine is at fault, and `SetupError` if the machine or a setting is.
    """
    with TemporaryDirectory() as scratch:
        outcome = Path(scratch, "outcome")
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", MODULE, root, outcome, *fingerprints],
            env=os.environ | settings.to_environment(),
            stdin=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C then reaches only us, and is not taken for an engine's failure.
        )
        try:
            process.wait()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if not outcome.exists():
            raise EngineError(f"opening the engine ended with {how_it_ended(process.returncode)}")
        result: Settings | SetupError = pickle.loads(outcome.read_bytes())
    if isinstance(result, SetupError):
        raise result
    return result


def _check(root: Path, fingerprints: list[str]) -> Settings:
    settings = within_free_memory(root, Settings.from_environment())
    for part in open_parts(root, settings):
        if not fingerprints or part.manifest.fingerprint in fingerprints:
            check_part(part)
        if not fingerprints:
            _announce(part)
    return settings


def _announce(part: Part) -> None:
    print(f"Loading {part.manifest.title} in {part.manifest.precision} on {part.device.name}")
    if part.is_indextts:
        print(f"The decoder's cache has room for {part.memory_plan.cache.slots} segments at once")


def main(root: str, outcome: str, *fingerprints: str) -> None:
    result: Settings | SetupError
    try:
        result = _check(Path(root), list(fingerprints))
    except SetupError as error:
        result = error
    sys.stdout.flush()
    Path(outcome).write_bytes(pickle.dumps(result))


if __name__ == "__main__":
    main(*sys.argv[1:])
