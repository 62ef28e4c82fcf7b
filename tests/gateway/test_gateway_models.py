"""Several models behind one gateway."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest

from indextts_client import InvalidRequest
from indextts_client.agents import reply as agents
from testkit.gateways import QUICK, Gateway, events
from testkit.servers import Server, wait_for
from testkit.sounds import decode
from tests.support.labels import label_in
from tests.support.sockets import of_kind, send, until

pytestmark = pytest.mark.slow
MODELS = {"pocket": "pocket", "indextts-2": "tiny-2.0"}


@pytest.fixture(scope="module")
def outgoing(exported):
    """This server of the second model is the one that is replaced. It listens as in a pod."""
    with Server(exported("tiny-2.0"), "--monitor-host=127.0.0.2") as running:
        yield running


@pytest.fixture(scope="module")
def front(server, outgoing):
    table = [f"--model={name}={server(checkpoint).grpc}" for name, checkpoint in MODELS.items()]
    with Gateway(*table, f"--model=indextts-2={outgoing.grpc}", "--label=tone,wav-streams") as gateway:
        yield gateway


def test_only_the_metrics_and_the_health_are_on_the_monitor_host(outgoing):
    hosts = [
        each.partition(":")[0] for each in (outgoing.grpc, outgoing.http, outgoing.metrics, outgoing.health)
    ]
    assert hosts == ["127.0.0.1", "127.0.0.1", "127.0.0.2", "127.0.0.2"] and outgoing.probe("/ready") == 200
    for address in (outgoing.grpc, outgoing.http):
        with pytest.raises(ConnectionRefusedError):
            outgoing.fetch("GET", "/", address=address.replace("127.0.0.1", "127.0.0.2"))


def test_each_model_answers_by_name_and_says_so(front, server):
    for name, checkpoint in MODELS.items():
        expected = server(checkpoint).speak("Hello there.", seed=1, **QUICK).audio
        answer = front.speak(model=name, seed=1)
        assert answer.headers["x-model"] == name
        np.testing.assert_allclose(decode(answer.content)[0][: len(expected)], expected, atol=1e-4)
        assert list(events(front.speak(model=name, stream=True)))[-1]["details"]["model"] == name
        assert f'requests_total{{key="",model="{name}",status="ok"}} 2' in front.http.get("/metrics").text
    items = [{"input": "Hi.", "model": name} for name in ("indextts-2", None, "tts-1")]
    named, default, unknown = front.http.post(
        "/v1/audio/speech/batch", json={"items": items, "extra_params": QUICK}
    ).json()["results"]
    assert [each["details"]["model"] for each in (named, default)] == ["indextts-2", "pocket"]
    assert unknown["error"] == "model must be one of pocket, indextts-2, not 'tts-1'"
    assert "tts-1" not in front.http.get("/metrics").text

    listed = front.openai().models.list().data
    assert [each.id for each in listed] == list(MODELS) and listed[0].weights != listed[1].weights
    with pytest.raises(openai.NotFoundError, match="must be one of"):
        front.openai().audio.speech.create(model="tts-1", voice="alloy", input="Hi.")


def test_a_session_changes_its_model_between_replies_and_each_reply_has_one_tone(front):
    with front.socket() as connection:
        texts = ["Good morning. Thank you.", 'Good morning. <prosody rate="slow">Thank you.</prosody>']
        for name, text in zip(MODELS, texts, strict=True):
            send(connection, "session.config", model=name, split_granularity="sentence", extra_params=QUICK)
            send(connection, "input.text", text=text)
            send(connection, "input.done")
            messages, files = until(connection, "session.done")
            ends = of_kind(messages, "audio.done")
            assert [each["details"]["model"] for each in ends] == [name, name]
            added = [
                len(decode(file)[0]) / 22050 - end["sent_seconds"]
                for file, end in zip(files, ends, strict=True)
            ]
            assert added == pytest.approx([1.12, 0], abs=0.002)
    answer = front.speak(stream_format="audio", response_format="wav")
    assert label_in(answer.content) == json.loads(answer.headers["x-aigc"])


def test_the_agents_services_need_no_model_called_indextts(front):
    async def texts():
        yield "Hi."

    async def heard(**options):
        parts = agents.Gateway(front.url, "").speak(texts(), 8000, {"extra_params": QUICK, **options})
        return b"".join([part async for part in parts if isinstance(part, bytes)])

    assert asyncio.run(heard(seed=1)) == asyncio.run(heard(seed=1, model="pocket")) != b""
    with pytest.raises(InvalidRequest, match="404"):
        asyncio.run(heard(model="tts-1"))


def test_a_server_is_replaced_under_load_with_no_failed_request(front, outgoing):
    answers, has_gone = [], threading.Event()

    def keep_speaking(fields):
        while not has_gone.is_set():
            answer = front.speak(**fields)
            answers.append((answer.status_code, answer.headers.get("x-model") == fields["model"]))

    load = [
        {"model": "pocket"},
        *({"model": "indextts-2", "stream": each} for each in (False, "audio", "sse")),
    ]
    served = outgoing.metric("indextts_requests_total", status="OK")
    with ThreadPoolExecutor(len(load)) as pool:
        callers = [pool.submit(keep_speaking, fields) for fields in load]
        try:
            wait_for(lambda: outgoing.metric("indextts_requests_total", status="OK") > served + 2)
            outgoing.process.terminate()
            outgoing.process.wait(60)
            count = len(answers)
            wait_for(lambda: len(answers) > count + len(load))
        finally:
            has_gone.set()
    assert [each.result() for each in callers] == [None] * len(load) and set(answers) == {(200, True)}
