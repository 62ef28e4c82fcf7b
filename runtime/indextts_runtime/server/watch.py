"""Notices what Triton does not: a process that has died, stalled or broken, and answers that nobody reads."""

import subprocess
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from ..gate import AdmissionGate, ClosedReason
from ..preflight.first_start import how_it_ended
from ..settings import MEBIBYTE, Settings
from .canary import Canary
from .local_client import is_busy
from .ports import Ports
from .stalls import StallWatch

# If the buffer stays full with no request running, only a restart can drop a caller who does not read.
BACKLOG_SECONDS = 20
ROLL_CALL_SECONDS = 0.45  # Looking at every model's process is most of what an idle server does.


class Watch:
    """Watches one run of Triton, and closes the admission gate while its unsent answers fill the buffer."""

    def __init__(
        self, process: subprocess.Popen[bytes], gate: AdmissionGate, ports: Ports, settings: Settings
    ) -> None:
        self._process = process
        self._triton = psutil.Process(process.pid)
        self._gate = gate
        self._ports = ports
        self._models = {child: _model_of(child) for child in self._triton.children()}
        self._stalls = StallWatch(self._models, gate.folder, settings.stall_seconds, partial(is_busy, ports))
        self._ceiling = self._memory() + settings.answer_buffer_mb * MEBIBYTE
        self._last_healthy = self._last_roll_call = time.monotonic()
        self._canary = Canary(gate, ports)

    def fault(self) -> str | None:
        """Returns the reason why the server must start again, if there is one."""
        return self.death() or self._stalls.fault() or self._backlog() or self._canary.fault()

    def death(self) -> str | None:
        if self._process.poll() is not None:
            return f"tritonserver ended with {how_it_ended(self._process.returncode)}"
        if time.monotonic() - self._last_roll_call > ROLL_CALL_SECONDS:
            self._last_roll_call = time.monotonic()
            for child, model in self._models.items():
                if not _is_alive(child):
                    return f"the process of model '{model}' has ended"
        if self._gate.is_closed(ClosedReason.LOST_MODEL):
            return "a model's process was paused for over a second, and Triton has given it up"
        return None

    def _backlog(self) -> str | None:
        is_full = self._memory() > self._ceiling
        if is_full:
            self._gate.close(ClosedReason.BACKLOG)
        else:
            self._gate.open(ClosedReason.BACKLOG)
        if not is_full or is_busy(self._ports):
            self._last_healthy = time.monotonic()
        if time.monotonic() - self._last_healthy > BACKLOG_SECONDS:
            return (
                f"tritonserver has held more than --answer-buffer-mb for {BACKLOG_SECONDS} s with no request "
                "running: a caller has stopped reading an answer, or has sent huge gRPC messages"
            )
        return None

    def _memory(self) -> int:
        """Triton's own process computes nothing, so it grows only by the messages that it holds."""
        with suppress(psutil.Error):
            memory = self._triton.memory_info()
            return int(memory.rss - memory.shared)
        return 0


def _model_of(stub: psutil.Process) -> str:
    """Reads the model's name from the process's first argument, which ends in MODEL/1/model.py."""
    with suppress(psutil.Error, IndexError):
        return Path(stub.cmdline()[1]).parents[1].name
    return "unknown"


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    return False
