"""Checks each part of a repository at its first start on a device, with a process for each of its models."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ..engines.host_cpu import usable_cores
from ..errors import EngineError
from ..repository.parts import Part
from . import model_check
from .model_check import CheckStatus
from .records import Failures, conditions, has_passed, record_pass

MOST_MINUTES = 60  # One model's builds may take this long. After that, a kernel or a compiler has hung.


def check_part(part: Part) -> None:
    """Raises `EngineError` if the part fails now, or has failed under the same conditions before."""
    if has_passed(part):
        return
    failures, fingerprint = Failures(part.root), part.manifest.fingerprint
    for failure in failures.of(fingerprint):
        if failure.conditions == conditions(part):
            raise EngineError(f"{failure.reason}, as an earlier start found. {try_again(failures)}")
    print(f"First start on {part.device.name}: checking each graph of {part.manifest.title}", flush=True)
    try:
        _check_models(part)
    except EngineError as error:
        failures.add(fingerprint, conditions(part), str(error))
        raise
    record_pass(part)


def try_again(failures: Failures) -> str:
    return f"To try it again, delete {failures.path}"


def _check_models(part: Part) -> None:
    if not part.device.is_gpu and not getattr(part.device, "fuses", False):
        _check_in_process(part, "")  # Nothing is capped or compiled, so one process is quickest.
        return
    models = list(dict.fromkeys(model for spec in part.manifest.graphs.values() for model in spec.models))
    # Compiling takes one core for each model. TensorRT times its kernels, and so needs the GPU to itself.
    workers = 1 if part.manifest.engine == "tensorrt" else usable_cores()
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(partial(_check_in_process, part), models))  # A failure cancels those not yet begun.


def _check_in_process(part: Part, model: str) -> None:
    """Runs the model's check. If a fused form may have ended it, it runs again without that form."""
    blamed: list[Path] = []
    while failure := _run(part, model):
        suspects = [Path(each) for each in failure.suspects]
        with suppress(OSError):  # A read-only repository cannot leave a form out.
            for suspect in suspects:
                suspect.write_text(failure.error, encoding="utf-8")
        if not suspects or not all(suspect.exists() for suspect in suspects):
            for innocent in blamed:  # It fails without them too.
                innocent.unlink()
            raise EngineError(failure.error)
        blamed += suspects


def _run(part: Part, model: str) -> CheckStatus | None:
    """Returns the process's last status if it failed."""
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "status")
        arguments = [str(part.root), part.manifest.model, model, str(path)]
        command = [sys.executable, "-P", "-m", model_check.__name__, *arguments]
        try:
            environment = os.environ | part.settings.to_environment()
            status = subprocess.run(command, env=environment, timeout=60 * MOST_MINUTES).returncode
            ending = how_it_ended(status)
        except subprocess.TimeoutExpired:
            status, ending = 1, f"no verdict in {MOST_MINUTES} minutes"
        last = CheckStatus.load(path)
    if not status:
        return None
    error = last.error or f"the check of {model or 'the graphs'} ended with {ending}"
    return CheckStatus(last.suspects, error)


def how_it_ended(status: int) -> str:
    return signal.Signals(-status).name if status < 0 else f"exit status {status}"
