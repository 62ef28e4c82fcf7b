"""Runs one part: `python -m tools.gpu_check.part_process KIND`, given a pickled assignment on stdin."""

import faulthandler
import importlib
import os
import pickle
import signal
import sys
import traceback

from indextts_export.errors import ExportError
from indextts_runtime.engines.torch_memory import TorchMemory
from indextts_runtime.errors import SetupError
from indextts_runtime.manifest.discovery import load_manifests
from indextts_runtime.repository.memory_plan import plan_memory
from indextts_runtime.repository.parts import within_free_memory

from .assignment import Assignment
from .transport.server import ServerFault
from .verdicts import FAILED, NO_DEVICE, PASSED, SKIPPED, Verdicts


def run_part(kind: str, assignment: Assignment) -> int:
    """Runs the module of `parts` that is named `kind`, and returns the exit status."""
    verdicts = Verdicts()
    try:
        if kind != "export" and (status := _obstacle(kind, assignment)):
            return status
        importlib.import_module(f"{__package__}.parts.{kind}").check(assignment, verdicts)
    except (ExportError, ServerFault, SetupError) as error:  # Their messages need no traceback.
        verdicts.judge(False, kind, str(error))
    except Exception as error:
        traceback.print_exc()
        verdicts.judge(False, kind, f"{type(error).__name__}: {error}")
    return FAILED if verdicts.failures else PASSED


def _obstacle(kind: str, assignment: Assignment) -> int | None:
    """Returns the exit status if the device is missing or too small, and otherwise None."""
    try:
        card = TorchMemory(assignment.device, "").gpu_bytes
    except SetupError as error:
        print(f"error: {error}")
        return NO_DEVICE
    if kind == "card":  # It runs before there is an export.
        return None
    # As under `serve`, the plan starts from the free memory. The models' processes inherit the figure.
    if card:
        settings = within_free_memory(assignment.root, assignment.settings)
        os.environ["INDEXTTS_DEVICE_MEMORY_MB"] = str(settings.device_memory_mb)
    for manifest in load_manifests(assignment.root):
        try:
            plan_memory(manifest, assignment.settings, card)
        except SetupError as error:  # A card that is too small for float32 is no fault of the engine's.
            print(f"skipped: {error}")
            return SKIPPED
    return None


if __name__ == "__main__":
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)  # The run asks for the stacks before it gives up on a part.
    sys.exit(run_part(sys.argv[1], pickle.load(sys.stdin.buffer)))
