"""What a connection, a body or a message can make the gateway hold. No server is behind it."""

import asyncio
import json
import os
import random
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest
from websockets.exceptions import ConnectionClosed

from indextts_gateway.errors import ApiError
from indextts_gateway.limits.bodies import MAX_JSON_VALUES, check_json_size
from indextts_gateway.limits.budget import Budget
from testkit.gateways import Gateway
from testkit.memory_cap import MB, growing_at_most
from testkit.servers import command_after, wait_for

KEY = "Authorization: Bearer k\r\n"
IMPATIENT = """
from indextts_gateway.limits import bodies, connections
bodies.PAUSE_SECONDS = connections.HEAD_SECONDS = 2
bodies.BUFFER_BYTES = 0
connections.UNREAD_SECONDS = 0.5
connections.MAX_CONNECTIONS = 40
"""


@pytest.fixture(scope="module")
def locked():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        options = [f"--url=127.0.0.1:{unused.getsockname()[1]}"]
        environment = os.environ | {"INDEXTTS_API_KEY": "k"}
        with Gateway(*options, command=command_after(IMPATIENT), env=environment) as running:
            running.http.headers["Authorization"] = "Bearer k"
            running.http.get("/health")
            yield running


def connect(gateway, head=""):
    connection = socket.create_connection(("127.0.0.1", gateway.http.base_url.port), timeout=30)
    connection.sendall(head.encode())
    return connection


def read_to_the_end(connection):
    """Returns what came before the gateway closed the connection. A timeout fails the test."""
    received = b""
    with connection, suppress(ConnectionError):
        while data := connection.recv(1 << 16):
            received += data
    return received


def send_all_but_a_byte(gateway, start, headers=""):
    connection = connect(gateway, f"{start} HTTP/1.1\r\nHost: a\r\n{headers}Content-Length: 39000001\r\n\r\n")
    with suppress(ConnectionError):
        for _ in range(39):
            connection.sendall(b" " * 1_000_000)
    return read_to_the_end(connection)


@pytest.mark.parametrize(
    ("start", "headers", "status"),
    [("GET /health", "", b"503"), ("POST /v1/audio/speech", "", b"401"), ("GET /", KEY, b"200")],
)
def test_a_body_that_is_not_wanted_is_not_kept(locked, start, headers, status):
    with growing_at_most(locked.process, 30 * MB), ThreadPoolExecutor(25) as pool:
        answers = list(pool.map(lambda _: send_all_but_a_byte(locked, start, headers), range(25)))
    assert {answer.split()[1] for answer in answers} == {status}


@pytest.mark.slow
def test_unfinished_bodies_share_one_bound_and_time_out(locked):
    """The bound is 80 MB here, and one body may overdraw it."""
    with growing_at_most(locked.process, 150 * MB), ThreadPoolExecutor(6) as pool:
        answers = [pool.submit(send_all_but_a_byte, locked, "POST /v1/audio/speech", KEY) for _ in range(6)]
        assert locked.http.post("/v1/audio/speech", content=b"{}").status_code == 400
        assert all(b"body_timeout" in answer.result() for answer in answers)


def test_idle_and_slow_connections_are_closed_and_crowd_out_nobody(locked):
    idle = [connect(locked, head) for head in ["", "GET / HTTP/1.1\r\nHost:"] * 30]
    assert locked.http.get("/", headers={"Connection": "close"}).status_code == 200
    assert [read_to_the_end(each) for each in idle] == [b""] * 60


def test_a_body_that_only_drips_times_out(locked):
    connection = connect(
        locked, f"POST /v1/audio/speech HTTP/1.1\r\nHost: a\r\n{KEY}Content-Length: 999\r\n\r\n"
    )
    connection.settimeout(0.2)
    for _ in range(100):
        connection.sendall(b" ")
        with suppress(TimeoutError):
            answer = connection.recv(1000)
            break
    connection.close()
    assert answer.startswith(b"HTTP/1.1 408")


@pytest.mark.parametrize(
    ("requests", "headers"), [(3000, KEY), (1_000_000, "")], ids=["that reads nothing", "that floods"]
)
def test_a_caller_is_dropped(locked, requests, headers):
    with (
        connect(locked) as connection,
        growing_at_most(locked.process, 30 * MB),
        pytest.raises(ConnectionError),
    ):
        connection.sendall(f"GET /web/page.js HTTP/1.1\r\nHost: a\r\n{headers}\r\n".encode() * requests)
        wait_for(lambda: not connection.send(b"\n"))


@pytest.mark.parametrize("item", ["[],", "{},", "0,", '"",', "["])
def test_json_of_millions_of_values_is_refused_unparsed(locked, item):
    body = '{"input": "Hi.", "extra_params": {"emo_vector": [' + item * (36_000_000 // len(item)) + "0]}}"
    with growing_at_most(locked.process, 130 * MB, seconds=10):
        answer = locked.http.post("/v1/audio/speech", content=body)
    assert answer.status_code == 400 and "at most 20,000 values" in answer.text


def test_the_socket_refuses_such_json_too(locked):
    with locked.socket(additional_headers={"Authorization": "Bearer k"}) as connection:
        connection.send("[" + "[]," * 1_000_000 + "0]")
        assert "at most 20,000 values" in connection.recv(10)


def test_unfinished_messages_count_against_the_bound(locked):
    handshake = f"GET /v1/audio/speech/stream HTTP/1.1\r\nHost: a\r\n{KEY}Connection: Upgrade\r\n"
    handshake += f"Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n\r\n"
    with growing_at_most(locked.process, 150 * MB), ExitStack() as held, pytest.raises(ConnectionError):
        for _ in range(6):
            connection = held.enter_context(connect(locked, handshake))
            assert connection.recv(1000).startswith(b"HTTP/1.1 101")
            # This is the start of a masked text frame of 39 MB.
            connection.sendall(b"\x81\xff" + (39 * MB).to_bytes(8) + bytes(4 + 38 * MB))
    with locked.socket(additional_headers={"Authorization": "Bearer k"}) as connection:
        connection.send("{}")
        assert "session.config" in connection.recv(10)
        with pytest.raises(ConnectionClosed):
            connection.recv(10)


def test_marks_inside_strings_are_not_values():
    choose = random.Random(0)
    for _ in range(20):
        texts = ["".join(choose.choices('\\",[{a', k=MAX_JSON_VALUES)) for _ in range(3)]
        content = json.dumps(texts).encode()
        assert check_json_size(content) is content
        with pytest.raises(ApiError):
            check_json_size(json.dumps([*texts, *[0] * MAX_JSON_VALUES]).encode())


def test_holders_never_exceed_the_budget_by_more_than_one_and_all_finish():
    async def run():
        budget, held, choose = Budget(100, 5), {}, random.Random(0)
        assert budget.try_to_hold("a session that never ends", 30) and not budget.try_to_hold("another", 71)

        async def grow(holder, size):
            for held_next in range(1, size):
                await budget.hold(holder, held_next)
                held[holder] = held_next
                assert sum(sorted(each for each in held.values() if each > 5)[:-1]) <= 70
                await asyncio.sleep(0)
            budget.release(holder)
            del held[holder]

        await asyncio.wait_for(
            asyncio.gather(*(grow(object(), choose.randint(2, 300)) for _ in range(30))), 30
        )
        assert budget.try_to_hold("another", 70)

    asyncio.run(run())
