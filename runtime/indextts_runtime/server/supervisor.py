"""The serve command: starts Triton, warms it up, says when it is ready, and cleans up after it."""

import http.client
import json
import signal
import subprocess
import time
from pathlib import Path
from types import FrameType

from ..audio.decode import decode
from ..errors import InvalidInput, SetupError
from ..kv_cache import slot_count
from ..repository import Repository
from .ports import Ports
from .process import triton_process

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
POLL_SECONDS = 0.1
# Runs every model once, and leaves the default voice in the cache.
WARM_UP = {"text": "Hello.", "max_mel_tokens": 3, "diffusion_steps": 1, "seed": 0}


class Stop(BaseException):
    """A signal has asked the server to stop."""


def serve(repository: Repository, ports: Ports, verbose: bool = False) -> None:
    """Returns when a signal has stopped the server."""
    slots = slot_count(repository.manifest, repository.settings)
    _check_default_voice(repository.settings.default_voice)
    ports = ports.claimed()
    for number in STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # Respects nohup.
            signal.signal(number, _on_signal)
    print(
        f"Loading IndexTTS-{repository.manifest.model}, with room to decode {slots} segments at once",
        flush=True,
    )
    try:
        with triton_process(repository, ports, verbose) as process:
            try:
                _wait_until_loaded(process, ports)
                _warm_up(ports)
                print(
                    f"Ready. gRPC {ports.address(ports.grpc)}, HTTP {ports.address(ports.http)}, "
                    f"metrics {ports.address(ports.metrics)}",
                    flush=True,
                )
                raise SetupError(f"tritonserver ended by itself, with status {process.wait()}")
            finally:
                _ignore_signals()
    except Stop:
        print("Stopped", flush=True)


def _on_signal(number: int, frame: FrameType | None) -> None:
    _ignore_signals()
    raise Stop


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
            if _request(ports, "GET", "/v2/health/ready")[0] == http.HTTPStatus.OK:
                return
        except (OSError, http.client.HTTPException):
            pass
        time.sleep(POLL_SECONDS)
    raise SetupError(f"tritonserver could not start (status {process.returncode}); its messages are above")


def _warm_up(ports: Ports) -> None:
    try:
        status, body = _request(ports, "POST", "/v2/models/tts/generate", json.dumps(WARM_UP))
    except (OSError, http.client.HTTPException) as error:
        raise SetupError(f"tritonserver did not answer its first request: {error}") from error
    if status != http.HTTPStatus.OK:
        raise SetupError(f"the first request failed: {body.decode(errors='replace')}")


def _request(ports: Ports, method: str, path: str, body: str | None = None) -> tuple[int, bytes]:
    connection = http.client.HTTPConnection(ports.address(ports.http))  # Unlike urllib, it uses no proxy.
    try:
        connection.request(method, path, body)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()
