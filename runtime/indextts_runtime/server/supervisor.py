"""The serve command: starts Triton, warms it up, says when it is ready, and cleans up after it."""

import http.client
import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import FrameType

from ..audio.decode import decode
from ..errors import InvalidInput, SetupError
from ..models.tts import PENDING_METRIC
from ..repository import Repository
from . import preflight
from .ports import Ports
from .process import triton_process

STOP_SIGNALS = [signal.SIGINT, signal.SIGTERM]
if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Respects nohup.
    STOP_SIGNALS.append(signal.SIGHUP)
POLL_SECONDS = 0.1
# Runs every model once, and leaves the default voice in the cache.
WARM_UP = {"text": "Hello.", "max_mel_tokens": 3, "diffusion_steps": 1, "seed": 0}


class Stop(BaseException):
    """A signal, whose number this holds, has asked the server to stop."""


def serve(repository: Repository, ports: Ports, verbose: bool = False) -> None:
    """Returns when a signal has stopped the server."""
    _check_default_voice(repository.settings.default_voice)
    ports = ports.claimed()
    _heed_signals()
    try:
        _preflight(repository)
        with triton_process(repository, ports, verbose) as process:
            try:
                _wait_until_loaded(process, ports)
                _warm_up(ports)
                _run(process, ports, repository.settings.drain_seconds)
            finally:
                _ignore_signals()
    except Stop:
        print("Stopped", flush=True)


def _run(process: subprocess.Popen[bytes], ports: Ports, drain_seconds: int) -> None:
    try:
        grpc, http_, metrics = map(ports.address, (ports.grpc, ports.http, ports.metrics))
        print(f"Ready. gRPC {grpc}, HTTP {http_}, metrics {metrics}", flush=True)
        raise SetupError(f"tritonserver ended by itself, with status {process.wait()}")
    except Stop as stop:
        if stop.args[0] == signal.SIGTERM:
            _heed_signals()  # A second signal ends the wait.
            _drain(ports, drain_seconds)
        raise


def _drain(ports: Ports, seconds: int) -> None:
    """Triton would not wait, as it counts a request as done once `tts` has accepted it."""
    deadline = time.monotonic() + seconds
    with suppress(OSError, http.client.HTTPException):
        while time.monotonic() < deadline:
            page = _request(ports.address(ports.metrics), "GET", "/metrics")[1].decode()
            if not re.search(rf"^{PENDING_METRIC} [1-9]", page, re.MULTILINE):
                return
            time.sleep(POLL_SECONDS)


def _preflight(repository: Repository) -> None:
    command = [sys.executable, "-P", "-m", preflight.__name__, str(repository.root)]
    environment = os.environ | repository.settings.to_environment()
    # In a session of its own, so that Ctrl-C reaches only us. `run` kills it when we are stopped.
    if subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, start_new_session=True).returncode:
        raise SetupError("the server was not started")


def _on_signal(number: int, frame: FrameType | None) -> None:
    _ignore_signals()
    raise Stop(number)


def _heed_signals() -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, _on_signal)


def _ignore_signals() -> None:
    """A second Ctrl-C must not interrupt the clean-up."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _check_default_voice(path: str) -> None:
    if path:
        try:
            decode(Path(path).read_bytes(), f"--default-voice {path}")
        except InvalidInput as error:
            raise SetupError(str(error)) from None


def _wait_until_loaded(process: subprocess.Popen[bytes], ports: Ports) -> None:
    while process.poll() is None:
        try:
            if _request(ports.address(ports.http), "GET", "/v2/health/ready")[0] == http.HTTPStatus.OK:
                return
        except (OSError, http.client.HTTPException):
            pass
        time.sleep(POLL_SECONDS)
    raise SetupError(f"tritonserver could not start (status {process.returncode}); its messages are above")


def _warm_up(ports: Ports) -> None:
    try:
        status, body = _request(
            ports.address(ports.http), "POST", "/v2/models/tts/generate", json.dumps(WARM_UP)
        )
    except (OSError, http.client.HTTPException) as error:
        raise SetupError(f"tritonserver did not answer its first request: {error}") from error
    if status != http.HTTPStatus.OK:
        raise SetupError(f"the first request failed: {body.decode(errors='replace')}")


def _request(address: str, method: str, path: str, body: str | None = None) -> tuple[int, bytes]:
    connection = http.client.HTTPConnection(address)  # Unlike urllib, it uses no proxy.
    try:
        connection.request(method, path, body)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()
