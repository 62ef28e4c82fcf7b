"""Exports for the engine that the user named, or else for the first that is built and passes its check."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path

from indextts_runtime.errors import EngineError, SetupError, first_line
from indextts_runtime.preflight.first_start import try_again
from indextts_runtime.preflight.launch import preflight
from indextts_runtime.preflight.records import Failures
from indextts_runtime.settings import Settings

from .errors import ExportError, GraphError, warn
from .graphs.target import Target
from .processes import end_with_parent
from .repository.fingerprint import is_current


@dataclass(frozen=True)
class PartExport:
    """Holds the two things that can be asked of a part whose files have been found."""

    fingerprint: Callable[[Target], str]
    export: Callable[
        [Path, Target, bool], None
    ]  # It takes the destination, the target and `skip_if_current`.


def export_named(
    parts: Sequence[PartExport], destination: Path, target: Target, skip_if_current: bool
) -> None:
    """Exports each part for the target. With `skip_if_current`, an export that failed is not tried again."""
    failures = Failures(destination)
    for part in parts:
        fingerprint = part.fingerprint(target)
        earlier = [failure for failure in failures.of(fingerprint) if not failure.conditions]
        if earlier and skip_if_current and not is_current(destination, fingerprint):
            raise GraphError(f"{earlier[-1].reason}, as an earlier export found. {try_again(failures)}")
        failures.forget(fingerprint)
        try:
            with _blaming_the_engine():
                part.export(destination, target, skip_if_current)
        except GraphError as error:
            failures.add(fingerprint, "", str(error))
            raise


def export_first_that_works(
    parts: Sequence[PartExport], destination: Path, targets: Sequence[Target], skip_if_current: bool
) -> None:
    """Tries the targets in turn. One that fails is remembered, and later runs pass over it."""
    failures, settings = Failures(destination), Settings.from_environment()
    has_tried_one = False
    for target in targets:
        fingerprints = [part.fingerprint(target) for part in parts]
        if earlier := [failure for fingerprint in fingerprints for failure in failures.of(fingerprint)]:
            warn(f"{target.title} failed before: {earlier[-1].reason}. {try_again(failures)}")
            continue
        try:
            for part, fingerprint in zip(parts, fingerprints, strict=True):
                _export(part, destination, target, skip_if_current and is_current(destination, fingerprint))
            card = settings.device if settings.device.startswith(target.device) else target.device
            preflight(destination, replace(settings, device=card), fingerprints)
            return
        except (GraphError, EngineError) as error:
            reason = str(error)
        except SetupError as error:
            if not has_tried_one:  # The GPU is in another machine, or a running server holds it.
                print(f"The export cannot be checked here and now, so `serve` will check it: {error}")
                return
            reason = str(error)  # The engine before it had a device with room enough.
        has_tried_one = True
        warn(f"{target.title} cannot be used: {reason}")
        if not any(map(failures.of, fingerprints)):
            failures.add(fingerprints[0], "", reason)
    on_cpu = "" if targets[-1].device == "cpu" else " --device cpu (DEVICE=cpu for make) uses no GPU."
    raise ExportError(f"every engine has failed, for the reasons above.{on_cpu} {try_again(failures)}")


def _export(part: PartExport, destination: Path, target: Target, is_kept: bool) -> None:
    with _blaming_the_engine():
        if is_kept or target.device == "cpu":
            part.export(destination, target, is_kept)
            return
        # Export uses the GPU, and only the end of a process gives that back, or clears a fatal error.
        with ProcessPoolExecutor(1, get_context("spawn"), initializer=end_with_parent) as process:
            process.submit(part.export, destination, target, False).result()


@contextmanager
def _blaming_the_engine() -> Iterator[None]:
    """Raises `GraphError` for any error that another engine might not meet."""
    try:
        yield
    except (ExportError, OSError, MemoryError):
        raise
    except BrokenProcessPool:
        raise GraphError("the export crashed, or was killed for lack of memory") from None
    except Exception as error:
        traceback.print_exc()
        raise GraphError(f"the export failed with {first_line(error)}") from None
