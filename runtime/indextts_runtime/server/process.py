"""Runs `tritonserver` once, and ends the processes that it leaves behind."""

import ctypes
import os
import re
import signal
import subprocess
import threading
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .. import gate, tracing
from ..settings import INNER_KEY, Settings
from .installation import install_into
from .leftovers import scratch_folder
from .ports import Ports
from .published_limits import mirror_with_limits
from .relay import relaying

STOP_SECONDS = 5
# Triton logs these as errors when it has no GPU, when its socket is not TCP, or when it is told to stop.
HARMLESS = re.compile(
    rb"CudaDriverHelper has not been|NODELAY NOT SUPPORTED|unable to create stream for"
    rb"|^Signal \(15\) received"
)
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36


@contextmanager
def triton_process(
    root: Path, settings: Settings, ports: Ports, allowed_hosts: Collection[str], verbose: bool
) -> Iterator[tuple[subprocess.Popen[bytes], gate.AdmissionGate]]:
    prefix = f"indextts_{os.getpid()}_{uuid.uuid4().hex[:8]}_"
    prctl = ctypes.CDLL(None).prctl
    # Models' processes that outlive Triton become our children, so that we can wait for their end.
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with scratch_folder(prefix) as scratch, ExitStack() as held:
        installation = install_into(scratch, settings.triton_home)
        http_socket = held.enter_context(_short_path(scratch)) + "/http"
        admission, listener = gate.AdmissionGate(str(scratch)), held.enter_context(ports.listen("http"))
        held.enter_context(relaying(listener, http_socket, admission, allowed_hosts))
        # The backend starts its processes through a shell, without quoting, so it gets a harmless path.
        models = scratch / "models"
        mirror_with_limits(root, models)
        command = [
            str(installation.executable),
            f"--model-repository={models}",
            f"--backend-directory={installation.backends}",
            f"--backend-config=python,shm-region-prefix-name={prefix}",
            # Each running request has one inner call open, and the watchdog another. Triton allows only 32.
            f"--backend-config=python,thread-pool-size={settings.max_requests + 8}",
            *_listening(ports, http_socket),
            *_forwarding_headers(),
            "--disable-auto-complete-config",
            # No tensor crosses between models on the GPU, so Triton needs no pools of its own.
            "--pinned-memory-pool-byte-size=0",
            "--cuda-memory-pool-byte-size=0:0",
            "--grpc-infer-allocation-pool-size=0",  # A pooled call would keep its answers' memory for good.
            "--allow-gpu-metrics=false",
            f"--exit-timeout-secs={STOP_SECONDS}",
            f"--log-info={str(verbose).lower()}",
            f"--log-warning={str(verbose).lower()}",
        ]
        environment = {
            **os.environ,
            **installation.environment,
            **settings.to_environment(),
            gate.VARIABLE: str(scratch),
            INNER_KEY: uuid.uuid4().hex,
            # This returns a large message's memory to the system, so that the watch sees it go.
            "MALLOC_MMAP_THRESHOLD_": str(128 << 10),
            "MALLOC_ARENA_MAX": "2",  # With a heap for each thread, memory creeps up as each one peaks.
            # The idle threads of NumPy and torch would spin against the stage that is working.
            "OPENBLAS_NUM_THREADS": "1",
            "OMP_WAIT_POLICY": "passive",
        }
        process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # Ctrl-C reaches only us, and we can signal all of its processes at once.
            preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, signal.SIGTERM, 0, 0, 0),
        )
        log = threading.Thread(target=_copy_log, args=(process.stdout,), daemon=True)
        try:
            log.start()
            yield process, admission
        finally:
            _stop(process)
            log.join(STOP_SECONDS)


def _copy_log(log: Iterable[bytes]) -> None:
    """Copies Triton's log to standard error."""
    for line in log:
        if not HARMLESS.search(line):
            with suppress(OSError):  # With nobody to read it, the log must still be drained.
                os.write(2, line)


@contextmanager
def _short_path(folder: Path) -> Iterator[str]:
    """The path of a socket may have only 107 bytes, and a temporary folder's can be longer."""
    descriptor = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/{os.getpid()}/fd/{descriptor}"
    finally:
        os.close(descriptor)


def _listening(ports: Ports, http_socket: str) -> list[str]:
    # Triton's HTTP and gRPC libraries each have their own way to write an IPv6 address.
    grpc = f"[{ports.host}]" if ":" in ports.host else ports.host
    metrics = f"ipv6:{host}" if ":" in (host := ports.host_of(ports.metrics)) else host
    return [
        f"--http-address=unix:{http_socket}",
        f"--http-port={ports.http}",
        f"--grpc-address={grpc}",
        f"--grpc-port={ports.grpc}",
        f"--metrics-address={metrics}",
        f"--metrics-port={ports.metrics}",
    ]


def _forwarding_headers() -> list[str]:
    """Triton then hands these headers to a model as the request's parameters."""
    traced = list(tracing.HEADERS) if tracing.has_collector() else []
    headers = {"http": [gate.CALLER, *traced], "grpc": traced}
    return [
        f"--{way}-header-forward-pattern=^({'|'.join(names)})$" for way, names in headers.items() if names
    ]


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Asks Triton to stop, kills what is left of its process group, and reaps every process of it."""
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(STOP_SECONDS)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    with suppress(ChildProcessError):
        while True:
            os.waitpid(-process.pid, 0)
