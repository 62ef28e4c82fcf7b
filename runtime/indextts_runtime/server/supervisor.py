"""The serve command: starts Triton, says when it is ready, restarts it, drains it and cleans up after it."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import FrameType

from ..audio.decode import decode
from ..errors import InvalidInput, SetupError
from ..gate import AdmissionGate, ClosedReason
from ..manifest.discovery import has_indextts
from ..settings import MEBIBYTE, Settings
from ..text.glossary import read_glossary
from . import local_client, preflight
from .health import READY, Health, health_server
from .ports import Ports
from .process import triton_process
from .watch import Watch

STOP_SIGNALS = [signal.SIGINT, signal.SIGTERM]
if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Respects nohup.
    STOP_SIGNALS.append(signal.SIGHUP)
POLL_SECONDS = 0.1


class Stop(BaseException):
    """A signal, whose number this holds, has asked the server to stop."""


def serve(root: Path, settings: Settings, ports: Ports, verbose: bool = False) -> None:
    """Returns when a signal has stopped the server. If a start fails, also a later one, it raises."""
    _check_files(settings)
    ports = ports.claimed()
    _heed_signals()
    try:
        with health_server(ports) as health:
            _preflight(root, settings)
            while True:
                _run_until_a_fault(root, settings, ports, health, verbose)
                _heed_signals()
    except Stop:
        print("Stopped", flush=True)


def _run_until_a_fault(root: Path, settings: Settings, ports: Ports, health: Health, verbose: bool) -> None:
    with triton_process(root, settings, ports, verbose) as (process, gate):
        try:
            _wait_until_loaded(process, ports)
            watch = Watch(process, gate, ports, settings.answer_buffer_mb * MEBIBYTE)
            if has_indextts(root):  # A companion warms up as it loads.
                local_client.warm_up(ports)
            fault = _watch(watch, gate, ports, health, settings.drain_seconds)
            health.state = "restarting"
            print(f"error: {fault}; starting the server again", file=sys.stderr, flush=True)
            process.kill()  # At once, so that the requests in flight get an error and do not hang.
        finally:
            _defer_signals()


def _watch(watch: Watch, gate: AdmissionGate, ports: Ports, health: Health, drain_seconds: int) -> str:
    try:
        health.state = READY
        print(f"Ready. {ports.describe()}", flush=True)
        while not (fault := watch.fault()):
            health.state = "overloaded" if gate.closed_reason() else READY
            time.sleep(POLL_SECONDS)
        return fault
    except Stop as stop:
        health.state = "stopping"
        if stop.args[0] == signal.SIGTERM:
            _heed_signals()  # A second signal ends the wait.
            _drain(watch, gate, ports, drain_seconds)
        raise


def _drain(watch: Watch, gate: AdmissionGate, ports: Ports, seconds: int) -> None:
    """Triton would not wait, as it counts a request as done once an entry model has accepted it."""
    gate.close(ClosedReason.DRAINING)
    deadline = time.monotonic() + seconds
    time.sleep(POLL_SECONDS)  # A request that has just passed the gate is counted by then.
    while time.monotonic() < deadline and not watch.fault() and local_client.is_busy(ports):
        time.sleep(POLL_SECONDS)


def _preflight(root: Path, settings: Settings) -> None:
    command = [sys.executable, "-P", "-m", preflight.__name__, str(root)]
    environment = os.environ | settings.to_environment()
    # In a session of its own, so that Ctrl-C reaches only us. `run` kills it when we are stopped.
    if subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, start_new_session=True).returncode:
        raise SetupError("the server was not started")


_deferred: list[int] = []


def _on_signal(number: int, frame: FrameType | None) -> None:
    _defer_signals()
    raise Stop(number)


def _heed_signals() -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, _on_signal)
    if _deferred:
        _on_signal(_deferred.pop(), None)


def _defer_signals() -> None:
    """A signal must not interrupt the clean-up, nor be lost if a restart follows."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda number, frame: _deferred.append(number))


def _check_files(settings: Settings) -> None:
    if settings.glossary:
        read_glossary(Path(settings.glossary))
    if path := settings.default_voice:
        try:
            decode(Path(path).read_bytes(), f"--default-voice {path}")
        except InvalidInput as error:
            raise SetupError(str(error)) from None
    if settings.voices_dir and Path(settings.voices_dir).is_file():
        raise SetupError(f"--voices-dir {settings.voices_dir} must be a folder")


def _wait_until_loaded(process: subprocess.Popen[bytes], ports: Ports) -> None:
    while process.poll() is None:
        if local_client.is_loaded(ports):
            return
        time.sleep(POLL_SECONDS)
    raise SetupError(f"tritonserver could not start (status {process.returncode}); its messages are above")
