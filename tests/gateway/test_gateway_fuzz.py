"""Seeded damage to good requests gives no 500 and no hang, and harms no other request."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import pytest
from websockets.exceptions import ConnectionClosed

from indextts_client.controls import CONTROLS
from testkit.gateways import data_url
from testkit.servers import wait_for
from testkit.sounds import noise, wav
from tests.support.damage import ODD_VALUES, damaged, with_odd_value
from tests.support.tiers import slow

SPEECH = "/v1/audio/speech"
CLIP = wav(noise(1.1))
OPTIONS = {
    "model": "tts-1",
    "voice": "alloy",
    "instructions": "Calm.",
    "language": "en",
    "speed": 1,
    "seed": 1,
    "max_new_tokens": 3,
    "response_format": "mp3",
    "sample_rate": 24000,
    "loudness": -20,
    "word_timestamps": False,
}
# These stay, or a request could rightly take minutes.
BRIEF = {"max_mel_tokens": 3, "diffusion_steps": 1}
TEXTS = ["Hi.", "?!", "$.25", "1/0", "-.5%", "<break", "<a|b>", "\u202e𝟙", "第1e9", "{\\an8}", "0" * 60, "\0"]
SEEDS = [range(150), slow(range(150, 600))]


def odd_options(choose):
    options = OPTIONS | {"extra_params": {choose.choice(list(CONTROLS)): choose.choice(ODD_VALUES)}}
    if choose.random() < 0.6:
        options["extra_params"] = {"emo_vector": [0.1] * 8, "emo_alpha": 0.5}
    if choose.random() < 0.2:
        options["ref_audio"] = data_url(damaged(CLIP[:60], choose) + CLIP[60:])
    return options


def serialized(body, choose):
    body = with_odd_value(body, choose) if choose.random() < 0.7 else body
    if isinstance(body.get("extra_params", {}), dict | None):
        body["extra_params"] = (body.get("extra_params") or {}) | BRIEF
    content = json.dumps(body).encode()
    return damaged(content, choose) if choose.random() < 0.15 else content


def odd_request(choose):
    text, options = choose.choice(TEXTS), odd_options(choose)
    match choose.randrange(8):
        case 0:
            body = options | {"items": [{"input": text, "speed": 2}, {"input": "Hi.", "voice": "x"}]}
            return "POST", f"{SPEECH}/batch", {"content": serialized(body, choose)}
        case 1:
            name = choose.choice(["fuzzed", "", "..", "a/b", "\n", "é" * 200])
            form = {"data": {"name": name, "consent": "yes"}, "files": {"audio_sample": ("a", CLIP)}}
            request = httpx2.Request(
                "POST", "/", headers={"Content-Type": "multipart/form-data; boundary=b"}, **form
            )
            content = damaged(request.read()[:400], choose) + request.read()[400:]
            kind = choose.choice(
                3 * [request.headers["content-type"]] + ["application/x-www-form-urlencoded", ""]
            )
            return "POST", "/v1/audio/voices", {"content": content, "headers": {"Content-Type": kind}}
        case 2:
            path = choose.choice(["/v1/audio/voices/", "/v1/models/", "/web/", "/health", "/"])
            path += choose.choice(["", "%00", "%ff", "..%2f", "fuzzed", "%ed%a0%80", "x" * 5000, "page.js"])
            name = choose.choice(["Range", "Origin", "Host", "Authorization", "If-Modified-Since"])
            headers = {name: choose.choice([b"bytes=9-1,-", b"http://[", b"Basic \xff", b"[::", b"0"])}
            return choose.choice(["GET", "HEAD", "DELETE", "POST", "PUT"]), path, {"headers": headers}
    delivery = choose.choice([{}, {"stream": True}, {"stream_format": "audio"}])
    return "POST", SPEECH, {"content": serialized(options | delivery | {"input": text}, choose)}


def converse_oddly(gateway, choose):
    """Whatever came before, the session must end when it is told to."""
    config = odd_options(choose) | {
        "type": "session.config",
        "split_granularity": "clause",
        "stream_audio": True,
    }
    others = [
        {"type": "input.text", "text": choose.choice(TEXTS)},
        {"type": "input.done"},
        {"type": "input.cancel"},
    ]
    with gateway.socket() as connection, suppress(ConnectionClosed):
        connection.send(json.dumps(OPTIONS | {"type": "session.config", "extra_params": BRIEF}))
        for message in choose.choices([config, *others], [1, 3, 2, 1], k=5):
            content = (
                serialized(dict(message), choose) if choose.random() < 0.5 or message is config else None
            )
            connection.send(content or json.dumps(message))
        connection.send('{"type": "input.done"}')
        with suppress(TimeoutError):
            while True:
                assert "its log has the cause" not in str(connection.recv(0.05))
        connection.send('{"type": "session.close"}')
        while True:
            connection.recv(30)
    assert connection.close_code == 1000


@pytest.mark.usefixtures("forgets_voices")
@pytest.mark.parametrize("seeds", SEEDS, ids=["few", "many"])
def test_odd_requests_get_a_clear_answer_and_harm_no_other(gateway, server, seeds):
    expected = gateway.speak(seed=1).content

    def attempt(seed):
        choose = random.Random(seed)
        if seed % 25 == 0:
            assert len(gateway.speak(seed=1).content) == len(expected)
        if seed % 10 == 0:
            return converse_oddly(gateway, choose)
        method, path, options = odd_request(choose)
        answer = gateway.http.request(method, path, **options)
        # A tiny timeout_seconds rightly gives 504.
        assert answer.status_code < 500 or answer.status_code == 504, (seed, answer.text)
        assert b"its log has the cause" not in answer.content, seed
        return answer.status_code

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(attempt, seeds)) >= {200, 400}
    wait_for(server("tiny-2.5").is_idle)
    assert gateway.speak(seed=1).content == expected
