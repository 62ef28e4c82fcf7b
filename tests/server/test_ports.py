"""No request to the HTTP or the gRPC port ends a process of the server, or takes much of its memory."""

import gzip
import json
import random
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import grpc
import numpy as np
import psutil
import pytest
from tritonclient.utils import InferenceServerException

from indextts_runtime.open_files import allow_many_files
from testkit.gateways import ENDLESS, LONG_TEXT, QUICK, cancels_its_work, data_url, http_client
from testkit.memory_cap import MB, growing_at_most
from testkit.servers import Server, wait_for
from testkit.sounds import noise, wav
from tests.support.odd_requests import grpc_request, http_request
from tests.support.tiers import slow

FORM = {"Content-Type": "application/x-www-form-urlencoded"}  # This is what `curl -d` sends.


@contextmanager
def surviving(running, megabytes):
    wait_for(running.is_idle)
    processes = psutil.Process(running.process.pid).children(recursive=True)
    with growing_at_most(running.process, megabytes * MB), http_client(f"http://{running.http}") as http:
        yield http
    assert len(running.speak("Hello.", **QUICK).audio) and running.probe("/ready") == 200
    assert all(process.is_running() for process in processes)


def connect(running):
    host, port = running.http.split(":")
    return socket.create_connection((host, int(port)), 30)


def test_curl_may_send_a_long_clip_as_the_docs_show(server):
    clip = data_url(wav(np.tile(noise(1, seed=0), 80)))
    body = json.dumps({"text": "Hello there.", "ref_audio": clip, **QUICK})
    assert len(body) > 4.6 * MB
    with surviving(server("tiny-2.5"), 400) as http:
        for headers in (FORM, FORM | {"Origin": "https://other.example"}):
            assert http.post("/v2/models/tts/generate", content=body, headers=headers).json()["audio"]


def test_bodies_that_unpack_to_too_much_take_no_memory(server):
    packed, headers = gzip.compress(b" " * 100 * MB, 1), {"Content-Encoding": "gzip"}
    with surviving(server("tiny-2.5"), 60) as http, ThreadPoolExecutor(6) as pool:
        answers = pool.map(
            lambda _: http.post("/v2/models/tts/infer", content=packed, headers=headers), range(6)
        )
        assert {answer.status_code for answer in answers} == {413}


def test_thousands_of_silent_connections_leave_http_working(server):
    if allow_many_files() < 5000:
        pytest.skip("a process may open too few files here")
    running = server("tiny-2.5")
    with surviving(running, 100) as http, ExitStack() as held:
        for _ in range(4200):
            held.enter_context(connect(running))
        assert http.get("/v2/health/ready").status_code == 200


def test_the_forms_that_triton_dies_of_do_not_reach_it(server):
    with surviving(server("tiny-2.5"), 60) as http:
        for route in ("models/tts/generate", "models/tts/infer", "logging"):
            answer = http.post(f"/v2/{route}", content=b"[" * 300_000 + b"]" * 300_000)
            assert answer.status_code == 400 and "nested at most" in answer.text
        weighted = {"Accept-Encoding": "gzip;q=1e999"}
        assert http.post(
            "/v2/models/tts/generate", json={"text": "Hi.", **QUICK}, headers=weighted
        ).is_success


def test_a_stream_on_the_route_for_one_answer_is_refused(server):
    status, body = server("tiny-2.5").fetch("POST", "/v2/models/tts_stream/generate", {"text": "One. Two."})
    assert status == 400 and b"generate_stream" in body


def test_another_input_does_not_stand_for_the_text(server):
    running = server("tiny-2.5")
    with running.client() as client, pytest.raises(InferenceServerException, match="text must be given"):
        client.infer("tts", running.tensors("tts", {"seed": 1}))


@pytest.mark.parametrize("route", ["tts/generate", "tts_stream/generate_stream", "tts/infer"])
def test_work_stops_when_its_http_caller_hangs_up(server, route):
    running, request = server("tiny-2.5"), {"text": LONG_TEXT, **ENDLESS}
    if route.endswith("infer"):
        kinds = {str: "BYTES", int: "INT32", float: "FP32"}
        request["temperature"] = 0.0
        tensors = [
            {"name": k, "shape": [1], "datatype": kinds[type(v)], "data": [v]} for k, v in request.items()
        ]
        request = {"inputs": tensors}
    body = json.dumps(request)
    head = f"POST /v2/models/{route} HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}"
    with cancels_its_work(running), connect(running) as connection:
        connection.sendall(f"{head}\r\n\r\n{body}".encode())
        wait_for(lambda: running.metric("indextts_kv_slots_used"))


@pytest.fixture(scope="module")
def own_server(exported):
    """The requests change the settings of Triton's log and traces, so they get a server of their own."""
    with Server(exported("tiny-2.5"), "--threads=1", stderr=subprocess.DEVNULL) as running:
        yield running


@pytest.mark.parametrize("seeds", [range(400), slow(range(400, 2000))])
def test_seeded_odd_requests_end_no_process(own_server, seeds):
    answers = set()
    options = [("grpc.enable_http_proxy", 0)]
    with surviving(own_server, 400), grpc.insecure_channel(own_server.grpc, options) as channel:
        for seed in seeds:
            with connect(own_server) as connection, suppress(ConnectionError):
                connection.sendall(http_request(random.Random(seed)))
                answers.add(connection.recv(12)[9:])
            method, message = grpc_request(random.Random(seed))
            try:
                list(channel.stream_stream(f"/inference.GRPCInferenceService/{method}")(iter([message]), 30))
                answers.add(grpc.StatusCode.OK)
            except grpc.RpcError as error:
                assert error.code() != grpc.StatusCode.DEADLINE_EXCEEDED, seed
                answers.add(error.code())
    assert {b"200", b"400", grpc.StatusCode.OK, grpc.StatusCode.INVALID_ARGUMENT} <= answers
