"""The supervisor's HTTP calls to its own Triton."""

import http.client
import json
import re
from typing import Any

from .. import metrics
from ..errors import RequestError, SetupError
from .ports import Ports

# This request runs every model once, and leaves the default voice in both entry models' caches.
WARM_UP: dict[str, Any] = {"text": "Hello 1.", "max_mel_tokens": 3, "diffusion_steps": 1, "seed": 0}
WARM_UP["parameters"] = {"unhurried": True}  # It is no listener, and no measure of the server's speed.
ROUTES = ("/v2/models/tts/generate", "/v2/models/tts_stream/generate_stream")
POLL_TIMEOUT = 5
WARM_UP_TIMEOUT = 600  # A model that dies meanwhile would never answer.
PENDING_SAMPLE = re.compile(
    rf"^(?:{metrics.PENDING.name}|{metrics.CALLS_PENDING.name})\{{.*\}} (\S+)$", re.MULTILINE
)
FAILURES = (OSError, http.client.HTTPException)


def is_loaded(ports: Ports) -> bool:
    """Triton opens its metrics port last, a moment after it has begun to say that it is ready."""
    probes = [(ports.http, "/v2/health/ready"), (ports.metrics, "/metrics")]
    try:
        return all(_request(ports.address(port), path)[0] == http.HTTPStatus.OK for port, path in probes)
    except FAILURES:
        return False


def is_busy(ports: Ports) -> bool:
    """Tells whether any request is running or waiting. A server that does not answer counts as busy."""
    try:
        _, page = _request(ports.address(ports.metrics), "/metrics")
    except FAILURES:
        return True
    return any(float(count) for count in PENDING_SAMPLE.findall(page))


def warm_up(ports: Ports) -> None:
    for route in ROUTES:
        try:
            status, body = _request(ports.address(ports.http), route, json.dumps(WARM_UP), WARM_UP_TIMEOUT)
        except FAILURES as error:
            raise SetupError(f"tritonserver did not answer its first request: {error}") from error
        # A stream has status 200 even if it fails, and then reports the error as an event.
        if status != http.HTTPStatus.OK or any("error" in event for event in _events(body)):
            raise SetupError(f"the first request failed: {body}")


def internal_error(ports: Ports) -> str | None:
    """Sends the warm-up's request, and returns its error if that is the server's fault and not its load's."""
    try:
        _, body = _request(ports.address(ports.http), ROUTES[0], json.dumps(WARM_UP), WARM_UP_TIMEOUT)
        error = str(json.loads(body).get("error", ""))
    except (*FAILURES, ValueError):  # A server that does not answer is noticed as dead or stalled.
        return None
    # A repository with only companions has no such model, and Triton's own refusals have no status.
    return error if error.startswith(RequestError.status) else None


def _events(body: str) -> list[dict[str, Any]]:
    """Parses the JSON of each Server-Sent Event."""
    return [json.loads(line.removeprefix("data:")) for line in body.split("\n") if line.startswith("data:")]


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
