"""The `serve` command's loop, which starts Triton, restarts it after a fault, and drains it at the end."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..audio.decode import decode
from ..errors import InvalidInput, SetupError
from ..gate import AdmissionGate, ClosedReason
from ..manifest.discovery import has_indextts
from ..settings import MEBIBYTE, Settings
from ..text.glossary import read_glossary
from . import local_client, preflight
from .health import HealthServer, State, health_server
from .ports import Ports
from .process import triton_process
from .signals import Stop, defer_signals, heed_signals
from .watch import Watch

POLL_SECONDS = 0.1


def serve(
    root: Path, settings: Settings, ports: Ports, on_ready: Callable[[], None], verbose: bool = False
) -> None:
    """Serves until a signal stops it, on ports that `Ports.claimed` returned.

    `on_ready` is called after each start. If a start fails, a restart too, this raises `SetupError`.
    """
    _check_files(settings)
    heed_signals()
    with suppress(Stop), health_server(ports) as health:
        _preflight(root, settings)
        while True:
            with triton_process(root, settings, ports, verbose) as (process, gate):
                try:
                    watch = _start(root, settings, ports, process, gate)
                    fault = _run_until_a_fault(watch, gate, ports, health, on_ready, settings.drain_seconds)
                    health.state = State.RESTARTING
                    print(f"error: {fault}; starting the server again", file=sys.stderr, flush=True)
                    process.kill()  # The requests in flight then get an error at once, and do not hang.
                finally:
                    defer_signals()
            heed_signals()


def _start(
    root: Path, settings: Settings, ports: Ports, process: subprocess.Popen[bytes], gate: AdmissionGate
) -> Watch:
    """Waits until the models are loaded, and warms them up."""
    _wait_until_loaded(process, ports)
    watch = Watch(process, gate, ports, settings.answer_buffer_mb * MEBIBYTE)
    if has_indextts(root):  # A companion warms up as it loads.
        local_client.warm_up(ports)
    return watch


def _run_until_a_fault(
    watch: Watch,
    gate: AdmissionGate,
    ports: Ports,
    health: HealthServer,
    on_ready: Callable[[], None],
    drain_seconds: int,
) -> str:
    try:
        health.state = State.READY
        on_ready()
        while not (fault := watch.fault()):
            health.state = State.OVERLOADED if gate.closed_reason() else State.READY
            time.sleep(POLL_SECONDS)
        return fault
    except Stop as stop:
        health.state = State.STOPPING
        if stop.signal_number == signal.SIGTERM:
            heed_signals()  # A second signal ends the wait.
            _drain(watch, gate, ports, drain_seconds)
        raise


def _drain(watch: Watch, gate: AdmissionGate, ports: Ports, seconds: int) -> None:
    """Waits for the running requests. Triton would not, as it counts one as done once it is accepted."""
    gate.close(ClosedReason.DRAINING)
    deadline = time.monotonic() + seconds
    time.sleep(POLL_SECONDS)  # A request that has just passed the gate is counted by then.
    while time.monotonic() < deadline and not watch.fault() and local_client.is_busy(ports):
        time.sleep(POLL_SECONDS)


def _preflight(root: Path, settings: Settings) -> None:
    command = [sys.executable, "-P", "-m", preflight.__name__, str(root)]
    environment = os.environ | settings.to_environment()
    # It gets a session of its own, so that Ctrl-C reaches only us. `run` kills it when we are stopped.
    if subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, start_new_session=True).returncode:
        raise SetupError("the server was not started")


def _check_files(settings: Settings) -> None:
    """Refuses a bad file in the settings now, before the models take their time to load."""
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
