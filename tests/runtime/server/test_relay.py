"""The relay on Triton's HTTP port, in front of a stand-in that answers with the request that it got."""

import gzip
import json
import socket
import socketserver
import threading
import time
import zlib
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import pytest

from indextts_runtime.gate import CALLER, AdmissionGate
from indextts_runtime.server import relay, relay_requests
from testkit.gateways import http_client
from testkit.servers import wait_for

INFER = "/v2/models/tts/infer"


class Echo(BaseHTTPRequestHandler):
    """Stands in for Triton. The model `patient` answers only once its caller has left."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if "patient" in self.path:
            self.server.asked.set()
            wait_for(lambda: self.server.gate.has_left(self.headers[CALLER]))
            self.server.abandoned.set()
        answer = json.dumps({"headers": dict(self.headers), "body": body.decode()}).encode()
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(answer), answer))


@pytest.fixture
def front(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(relay, "MAX_CONNECTIONS", 20)
    monkeypatch.setattr(relay_requests, "MAX_BODY", 1 << 20)
    folder = tmp_path_factory.mktemp("relay")
    path, allowed = str(folder / "http"), ["Own.example:443", "http://[::1]/"]
    with (
        socketserver.ThreadingUnixStreamServer(path, Echo) as behind,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        behind.gate = AdmissionGate(str(folder))
        behind.asked, behind.abandoned = threading.Event(), threading.Event()
        threading.Thread(target=behind.serve_forever, args=(0.01,)).start()
        address = listener.getsockname()
        try:
            with (
                relay.relaying(listener, path, behind.gate, allowed),
                http_client(f"http://127.0.0.1:{address[1]}") as http,
            ):
                yield SimpleNamespace(
                    http=http,
                    connect=lambda: socket.create_connection(address, 20),
                    behind=behind,
                    folder=folder,
                )
        finally:
            behind.shutdown()


def head(path, *headers):
    return "\r\n".join([f"POST {path} HTTP/1.1", "Host: x", *headers, "", ""]).encode()


def all_of(connection):
    received = b""
    with suppress(ConnectionResetError):
        while data := connection.recv(1 << 16):
            received += data
    return received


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
def test_only_the_page_of_an_allowed_host_may_change_the_server(front, origin, status):
    assert front.http.post("/v2/logging", json={}, headers={"oRiGiN": origin}).status_code == status
    assert front.http.post("/v2/models/tts/generate", json={}, headers={"Origin": origin}).status_code == 200


def test_each_request_of_a_connection_is_judged_also_after_one_in_chunks(front):
    with front.connect() as connection:
        connection.sendall(head(INFER, "Transfer-Encoding: chunked") + b"2\r\n{}\r\n0\r\n\r\n")
        connection.sendall(
            head("/v2/models/voices/generate", "Origin: https://a.example", "Content-Length: 0")
        )
        first, second = all_of(connection).split(b"HTTP/1.1 ")[1:]
    assert first.startswith(b"200") and second.startswith(b"403")


@pytest.mark.parametrize(
    ("encoding", "pack"), [("identity", bytes), ("gzip", gzip.compress), ("deflate", zlib.compress)]
)
def test_triton_gets_a_plain_whole_body_and_none_of_the_callers_forms(front, encoding, pack):
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Content-Encoding": encoding, CALLER: "x"}
    body = json.dumps({"text": '\\"[' * 100_000})
    got = front.http.post(f"{INFER}?a=b", content=iter([pack(body.encode())]), headers=headers).json()
    assert got["body"] == body and got["headers"]["Content-Type"] == "application/json"
    assert got["headers"][CALLER] != "x" and not {"Content-Encoding", "Transfer-Encoding"} & set(
        got["headers"]
    )


@pytest.mark.parametrize(
    ("content", "headers", "status"),
    [
        (b" " * 1_100_000, {}, 413),
        (iter([b" " * 1_100_000]), {}, 413),
        (gzip.compress(b" " * 1_100_000), {"Content-Encoding": "gzip"}, 413),
        (gzip.compress(b"{}")[:-9], {"Content-Encoding": "gzip"}, 400),
        (b"{}", {"Content-Encoding": "br"}, 415),
        (b'{"a\\\\":' * 33 + b"1" + b"}" * 33, {}, 400),
        (b"[" * 200_000, {}, 400),
        (json.dumps(dict.fromkeys(range(10_001))).encode(), {}, 400),
        (b"{}", {"Inference-Header-Content-Length": "3"}, 400),
        (b"{}", {"Inference-Header-Content-Length": "-1"}, 400),
    ],
    ids=[
        "stated",
        "in chunks",
        "unpacked",
        "cut short",
        "brotli",
        "deep",
        "open",
        "keys",
        "long header",
        "negative header",
    ],
)
def test_a_body_that_is_too_large_or_wrong_is_refused_with_the_cause(front, content, headers, status):
    answer = front.http.post(INFER, content=content, headers=headers)
    assert answer.status_code == status and answer.json()["error"]


def test_large_bodies_share_a_bound_that_leaves_small_ones_alone(front, monkeypatch):
    monkeypatch.setattr(relay_requests, "MAX_HELD", 1 << 20)
    large, sizes, hold = b" " * 600_000, [], relay_requests.RequestReader._hold

    def noting(reader, held, size):
        sizes.append(size)
        return hold(reader, held, size)

    monkeypatch.setattr(relay_requests.RequestReader, "_hold", noting)
    with front.connect() as unfinished:
        unfinished.sendall(head(INFER, "Content-Length: 900000") + large)
        wait_for(lambda: len(large) in sizes)  # Of two that arrive together, either could be refused.
        assert front.http.post(INFER, content=large).status_code == 503
        assert front.http.post(INFER, content=b"{}").status_code == 200
    wait_for(lambda: front.http.post(INFER, content=large).status_code == 200)


def test_a_caller_who_waits_for_leave_to_send_is_given_it(front):
    with front.connect() as connection:
        connection.sendall(head(INFER, "Expect: 100-continue", "Content-Length: 2"))
        assert connection.recv(99).startswith(b"HTTP/1.1 100")


def test_silence_is_timed_out(front, monkeypatch):
    monkeypatch.setattr(relay, "HEAD_SECONDS", 1)
    monkeypatch.setattr(relay_requests, "SILENCE_SECONDS", 1)
    with front.connect() as silent, front.connect() as in_head, front.connect() as in_body:
        in_head.sendall(b"POST /v2")
        in_body.sendall(head(INFER, "Content-Length: 9") + b"{")
        assert in_body.recv(99).startswith(b"HTTP/1.1 408") and all_of(silent) == all_of(in_head) == b""


@pytest.mark.parametrize("sent", [b"", head(INFER, "Content-Length: 9")], ids=["nothing", "a head"])
def test_silent_connections_make_room_for_new_ones(front, sent):
    with ExitStack() as held:
        for _ in range(60):
            held.enter_context(front.connect()).sendall(sent)
            time.sleep(0.002)
        assert front.http.post(INFER, content=b"{}").status_code == 200


def test_the_models_learn_that_a_caller_has_left(front):
    with front.connect() as connection:
        connection.sendall(head("/v2/models/patient/infer", "Content-Length: 0"))
        assert front.behind.asked.wait(20)
    assert front.behind.abandoned.wait(20)
    wait_for(lambda: not list(front.folder.glob("left-*")))
    got = front.http.post("/v2/models/tts/generate", json={"text": "é", "parameters": {"a": 1}}).json()
    assert json.loads(got["body"]) == {"text": "é", "parameters": {"a": 1, CALLER: got["headers"][CALLER]}}
