"""The guard of Triton's HTTP port, in front of a stand-in that answers every request with 200."""

import socket
import socketserver
import threading
from http.server import BaseHTTPRequestHandler

import pytest

from indextts_runtime.server.http_guard import guarding
from testkit.gateways import http_client


class Agreeing(BaseHTTPRequestHandler):
    """Stands in for Triton."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("guard") / "http")
    with (
        socketserver.UnixStreamServer(path, Agreeing) as behind,
        socket.create_server(("127.0.0.1", 0)) as front,
    ):
        threading.Thread(target=behind.serve_forever, args=(0.01,)).start()
        url, allowed = f"http://127.0.0.1:{front.getsockname()[1]}", ["Own.example:443", "http://[::1]/"]
        with guarding(front, path, allowed), http_client(url) as http:
            yield http
        behind.shutdown()


@pytest.mark.parametrize(
    ("origin", "status"),
    [
        ("https://own.example:8443", 200),
        ("http://[::1]:3000", 200),
        ("https://own.example.other.example", 403),
        ("http://[", 403),
        ("null", 403),
        ("", 403),
    ],
)
def test_only_the_page_of_an_allowed_host_may_change_the_server(guarded, origin, status):
    assert guarded.post("/v2/logging", json={}, headers={"oRiGiN": origin}).status_code == status
    assert guarded.post("/v2/models/tts/generate", json={}, headers={"Origin": origin}).status_code == 200
