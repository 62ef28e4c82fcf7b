"""The `serve` command's loop, which starts Triton, restarts it after a fault, and drains it at the end."""

import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from ..audio.decode import decode
from ..engines.selection import what_to_try
from ..errors import EngineError, InvalidInput, SetupError
from ..gate import AdmissionGate, ClosedReason
from ..inputs.clips import MAX_CLIP_BYTES
from ..manifest.discovery import has_indextts, load_manifests
from ..pipeline.conditioning import SAMPLE_VOICE
from ..preflight.launch import preflight
from ..settings import MEBIBYTE, SHARED_MEMORY, Settings
from ..text.normalize.glossary import read_glossary
from . import local_client
from .health import HealthServer, State, health_server
from .ports import Ports
from .process import triton_process
from .signals import Stop, defer_signals, heed_signals
from .watch import Watch

POLL_SECONDS = 0.1
AMPLE_SHARED_MEMORY_MB = 512  # This holds the models' own calls under load, and an answer of an hour.


def serve(
    root: Path,
    settings: Settings,
    ports: Ports,
    on_ready: Callable[[], None],
    verbose: bool = False,
    allowed_hosts: Collection[str] = (),
    gateway_is_up: Callable[[], bool] = lambda: True,
) -> None:
    """Serves until a signal stops it, on ports that `Ports.claimed` returned.

    `on_ready` is called after each start. If a start fails, a restart too, this raises `SetupError`.
    Pages from `allowed_hosts` may change the server through its HTTP port.
    """
    _check_files(root, settings)
    _warn_of_little_shared_memory()
    heed_signals()
    with suppress(Stop), health_server(ports, gateway_is_up) as health:
        settings = _preflight(root, settings)
        while True:
            with triton_process(root, settings, ports, allowed_hosts, verbose) as (process, gate):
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
    watch = Watch(process, gate, ports, settings)
    if has_indextts(root):  # A companion warms up as it loads.
        _warm_up(watch, ports)
    return watch


def _warm_up(watch: Watch, ports: Ports) -> None:
    """The request runs on a thread, because Triton would never answer it if a model died meanwhile."""
    caller = ThreadPoolExecutor(1)
    request = caller.submit(local_client.warm_up, ports)
    caller.shutdown(wait=False)
    while not wait([request], POLL_SECONDS).done:
        if death := watch.death():
            raise SetupError(f"the first request failed: {death}")
    request.result()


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
            health.state = State.OVERLOADED if gate.closed_reason() or gate.has_full_queue() else State.READY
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


def _preflight(root: Path, settings: Settings) -> Settings:
    try:
        return preflight(root, settings)
    except EngineError as error:
        part = load_manifests(root)[0]
        advice = what_to_try(part.engine, part.precision, (settings.device or part.device).partition(":")[0])
        raise SetupError(f"{error}\n{advice} `make gpu-check` writes a report to attach to a bug.") from None


def _check_files(root: Path, settings: Settings) -> None:
    """Refuses a bad file in the settings now, before the models take their time to load."""
    if settings.glossary:
        read_glossary(Path(settings.glossary))
    if settings.default_voice:
        _check_voice(Path(settings.default_voice), f"--default-voice {settings.default_voice}")
    elif (own_voice := root / SAMPLE_VOICE).is_file():
        _check_voice(own_voice, str(own_voice))
    if settings.voices_dir and Path(settings.voices_dir).is_file():
        raise SetupError(f"--voices-dir {settings.voices_dir} must be a folder")


def _check_voice(path: Path, name: str) -> None:
    content = path.read_bytes()
    # A WAV file states its length, unless it was written to a pipe, and then states a huge one.
    stated = int.from_bytes(content[4:8], "little") if content.startswith(b"RIFF") else 0
    if len(content) < stated <= MAX_CLIP_BYTES:
        raise SetupError(
            f"{name} is cut short: it has {len(content):,} of its {stated + 8:,} bytes; copy it again"
        )
    try:
        decode(content, name)
    except InvalidInput as error:
        raise SetupError(str(error)) from None


def _warn_of_little_shared_memory() -> None:
    free_mb = shutil.disk_usage(SHARED_MEMORY).free // MEBIBYTE
    if free_mb < AMPLE_SHARED_MEMORY_MB:
        print(
            f"warning: {SHARED_MEMORY} has only {free_mb} MB free, so long answers and large clips will be "
            "refused, and a heavy load may restart the server. With Docker, add --shm-size=4g.",
            file=sys.stderr,
            flush=True,
        )


def _wait_until_loaded(process: subprocess.Popen[bytes], ports: Ports) -> None:
    while process.poll() is None:
        if local_client.is_loaded(ports):
            return
        time.sleep(POLL_SECONDS)
    raise SetupError(f"tritonserver could not start (status {process.returncode}); its messages are above")
