"""Makes the checkpoints and exports that are timed. `make gpu-check` shares them by `--work build/bench`."""

import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from indextts_export.checkpoint import locate
from indextts_export.errors import ExportError
from indextts_export.graphs.target import Target
from indextts_export.repository.fingerprint import fingerprint, is_current
from indextts_runtime.errors import SetupError
from indextts_runtime.preflight.launch import preflight
from indextts_runtime.settings import Settings
from tools.gpu_check import checkpoints
from tools.gpu_check.run import spare_exports

from .standard import WORK


def synthetic_checkpoint(name: str) -> Path:
    return checkpoints.synthetic_checkpoint(name, WORK)


def exported(checkpoint: Path, target: Target) -> Path:
    return exported_side_by_side(checkpoint, [target])[target.preset]


def exported_side_by_side(checkpoint: Path, targets: Sequence[Target]) -> dict[str, Path]:
    """Returns each preset's repository, once it has been built for the device and has passed its check."""
    files = locate.from_directory(checkpoint)
    roots = {}
    for target in targets:
        preset = "" if target.preset == "exact" else f"-{target.preset}"
        roots[target] = WORK / f"{checkpoint.name}-{target.engine}-{target.precision}{preset}"
    stale = [target for target, root in roots.items() if not is_current(root, fingerprint(files, target))]
    try:
        # Each export has a process of its own, which gives its memory back.
        with ProcessPoolExecutor(1 + spare_exports(), get_context("spawn"), max_tasks_per_child=1) as pool:
            for export in [pool.submit(checkpoints.export_indextts, files, roots[x], x) for x in stale]:
                export.result()
        # This compiles a preset's models side by side, and keeps the first start out of the times.
        for root in roots.values():
            preflight(root, Settings.from_environment())
    except (ExportError, SetupError) as error:
        sys.exit(f"error: {error}")
    return {target.preset: root for target, root in roots.items()}
