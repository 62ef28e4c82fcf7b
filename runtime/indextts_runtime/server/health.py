"""Serves the supervisor's health to probes. Triton's own stays green in a drain, or with a model dead."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any

from .ports import Ports


class State(StrEnum):
    """What the server is doing. A probe gets it as the body of its answer."""

    STARTING = "starting"
    READY = "ready"
    OVERLOADED = "overloaded"
    RESTARTING = "restarting"
    STOPPING = "stopping"


class HealthServer(ThreadingHTTPServer):
    """Answers probes on its own threads, by the `state` that the supervisor sets."""

    state = State.STARTING
    gateway_is_up: Callable[[], bool]

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's version would wait for a DNS lookup of the host.

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Stays silent about a probe that hangs up early."""


class Probe(BaseHTTPRequestHandler):
    """Answers one request for /live or /ready."""

    server: HealthServer
    timeout = 5

    def do_GET(self) -> None:
        state = self.server.state
        if state == State.READY and not self.server.gateway_is_up():
            state = State.RESTARTING
        if self.path not in ("/live", "/ready"):
            self.send_response(HTTPStatus.NOT_FOUND)
        elif self.path == "/ready" and state != State.READY:
            self.send_response(HTTPStatus.SERVICE_UNAVAILABLE)
        else:
            self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(f"{state}\n".encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Logs nothing, since probes come every few seconds."""


@contextmanager
def health_server(ports: Ports, gateway_is_up: Callable[[], bool]) -> Iterator[HealthServer]:
    host = ports.host_of(ports.health)
    HealthServer.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with HealthServer((host, ports.health), Probe) as server:
        server.gateway_is_up = gateway_is_up
        threading.Thread(target=server.serve_forever, args=(0.1,), name="health", daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
