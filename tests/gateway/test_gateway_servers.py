"""The gateway with several servers, with none, and as a part of `serve`."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx2
import psutil
import pytest

from testkit.conformance.kit import clip
from testkit.gateways import ENDLESS, LONG_TEXT, QUICK, Gateway, events
from testkit.servers import FREE_PORTS, Server, run, wait_for

SPEECH = "/v1/audio/speech"


@pytest.mark.slow
def test_stopping_one_of_two_servers_fails_only_the_requests_on_it(server, exported, forgets_voices):
    kept = server("tiny-2.5")
    with (
        Server(exported("tiny-2.5")) as stopped,
        Gateway(f"--url={kept.grpc}", f"--url={stopped.grpc}") as gateway,
        ExitStack() as open_streams,
    ):
        stopped.voices("register", name="Shared", audio=clip("voice_b"))
        before = [each.metric("indextts_requests_total", status="OK") for each in (kept, stopped)]
        assert len({gateway.speak(voice="shared", seed=1).content for _ in range(4)}) == 1
        for each, count in zip((kept, stopped), before, strict=True):
            wait_for(
                lambda each=each, count=count: (
                    each.metric("indextts_requests_total", status="OK") == count + 2
                )
            )

        def start(text, controls):
            body = {"input": text, "voice": "shared", "stream_format": "sse", "extra_params": controls}
            stream = events(open_streams.enter_context(gateway.http.stream("POST", SPEECH, json=body)))
            next(stream)
            return stream

        survivor = start("Good morning. " * 30, ENDLESS | {"max_mel_tokens": 25})
        victim = start(LONG_TEXT, ENDLESS)
        assert [each.metric("indextts_requests_pending") for each in (kept, stopped)] == [1, 1]
        stopped.process.send_signal(signal.SIGINT)
        meanwhile = []
        while stopped.process.poll() is None:
            answer = gateway.speak(voice="shared")
            meanwhile.append(answer.status_code if answer.is_success else answer.text)

        received = []
        with pytest.raises(httpx2.RemoteProtocolError):
            received.extend(victim)
        assert received[-1]["error"]["code"] == "unavailable"
        assert len(list(survivor)[-1]["details"]["segments"]) >= 15
        assert set(meanwhile) == {gateway.speak(voice="shared").status_code for _ in range(4)} == {200}
        assert gateway.http.get("/health").status_code == 200


def test_without_a_server_it_says_so(no_server):
    with Gateway(f"--url={no_server}") as gateway, ThreadPoolExecutor() as pool:
        health = pool.submit(gateway.http.get, "/health")  # Side by side, as each waits out the retries.
        answer = gateway.speak()
        assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")
        assert answer.json()["error"]["type"] == "server_error"
        assert health.result().status_code == 503


@pytest.mark.slow
def test_serve_runs_a_gateway_which_drains_with_it(exported, tmp_path):
    options = ["--gateway", "--gateway-port=0", "--api-key=k", f"--voices-dir={tmp_path / 'voices'}"]

    with (
        Server(exported("tiny-2.5"), *options) as running,
        httpx2.Client(base_url=running.gateway, trust_env=False, timeout=60) as http,
    ):
        children = psutil.Process(running.process.pid).children(recursive=True)
        assert http.get("/v1/models").status_code == 401
        http.headers["Authorization"] = "Bearer k"
        form = {"data": {"name": "Old", "consent": "yes"}, "files": {"audio_sample": clip("voice_a")}}
        answer = http.post("/v1/audio/voices", **form).json()
        assert answer.get("success") and answer["voice"]["consent"] == "yes", answer
        assert "s of speech, so the clone" in answer["warnings"][0]

        controls = QUICK | {"max_text_tokens_per_segment": 12}
        body = {"input": "Good morning. " * 20, "voice": "old", "stream": True, "extra_params": controls}
        with http.stream("POST", SPEECH, json=body) as response:
            running.process.terminate()
            assert list(events(response))[-1]["type"] == "speech.audio.done"
        assert running.process.wait(30) == 0
    assert not [child for child in children if child.is_running() and child.status() != "zombie"]


@pytest.mark.parametrize("name", ["gateway", "serve"])
def test_a_port_in_use_is_explained(exported, no_server, name):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        serve = ["--repository", exported("tiny-2.5"), *FREE_PORTS, "--gateway", f"--gateway-port={port}"]
        result = run(name, *(serve if name == "serve" else [f"--port={port}", f"--url={no_server}"]))
    assert result.returncode == 1 and f"cannot listen on 127.0.0.1, port {port}" in result.stderr
    assert "Traceback" not in result.stderr and not result.stdout
