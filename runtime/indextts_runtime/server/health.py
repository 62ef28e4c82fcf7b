"""The supervisor's own health, for probes. Triton's stays green while it drains, or with a model dead."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any

from .ports import Ports

READY = "ready"


class Health(ThreadingHTTPServer):
    state = "starting"

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's would wait for a DNS lookup of the host.

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A probe that hangs up early is not news."""


class Probe(BaseHTTPRequestHandler):
    server: Health
    timeout = 5

    def do_GET(self) -> None:
        state = self.server.state
        ready = HTTPStatus.OK if state == READY else HTTPStatus.SERVICE_UNAVAILABLE
        self.send_response({"/live": HTTPStatus.OK, "/ready": ready}.get(self.path, HTTPStatus.NOT_FOUND))
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(f"{state}\n".encode())

    def log_message(self, format: str, *args: Any) -> None:
        """Probes come every few seconds."""


@contextmanager
def health_server(ports: Ports) -> Iterator[Health]:
    Health.address_family = socket.AF_INET6 if ":" in ports.host else socket.AF_INET
    with Health((ports.host, ports.health), Probe) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,), name="health", daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
