"""What the supervisor asks of its own Triton, over HTTP."""

import http.client
import json
import re

from .. import metrics
from ..errors import SetupError
from .ports import Ports

# Runs every model once, and leaves the default voice in both entry models' caches.
WARM_UP = {"text": "Hello 1.", "max_mel_tokens": 3, "diffusion_steps": 1, "seed": 0}
ROUTES = ("/v2/models/tts/generate", "/v2/models/tts_stream/generate_stream")
PENDING = re.compile(rf"^{metrics.PENDING.name}{{.*}} [1-9]", re.MULTILINE)
POLL_TIMEOUT = 5
WARM_UP_TIMEOUT = 600  # A model that dies meanwhile would never answer.
FAILURES = (OSError, http.client.HTTPException)


def is_loaded(ports: Ports) -> bool:
    try:
        return _request(ports.address(ports.http), "/v2/health/ready")[0] == http.HTTPStatus.OK
    except FAILURES:
        return False


def is_busy(ports: Ports) -> bool:
    try:
        return bool(PENDING.search(_request(ports.address(ports.metrics), "/metrics")[1]))
    except FAILURES:
        return True


def warm_up(ports: Ports) -> None:
    for route in ROUTES:
        try:
            status, body = _request(ports.address(ports.http), route, json.dumps(WARM_UP), WARM_UP_TIMEOUT)
        except FAILURES as error:
            raise SetupError(f"tritonserver did not answer its first request: {error}") from error
        if status != http.HTTPStatus.OK or '{"error"' in body:
            raise SetupError(f"the first request failed: {body}")


def _request(
    address: str, path: str, body: str | None = None, timeout: int = POLL_TIMEOUT
) -> tuple[int, str]:
    connection = http.client.HTTPConnection(address, timeout=timeout)  # Unlike urllib, it uses no proxy.
    try:
        connection.request("POST" if body else "GET", path, body)
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace")
    finally:
        connection.close()
