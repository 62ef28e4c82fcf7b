"""What stock clients need of the gateway, since they cannot send its options."""

import base64
import io
import json
import subprocess
from contextlib import suppress
from urllib.parse import quote

import av
import numpy as np
import pytest
from websockets.exceptions import InvalidStatus

from indextts_client import InvalidRequest
from testkit.conformance.kit import clip
from testkit.gateways import ENDLESS, QUICK, Gateway, events
from testkit.sounds import decode, wav
from tests.support.labels import untagged
from tests.support.sockets import send, until
from tests.support.tiers import slow

KEY = "open sesame/1"
BEARER = {"Authorization": f"Bearer {KEY}"}
SITE = "https://app.example"
SAD = [0, 0, 0.5, 0, 0, 0, 0, 0]


@pytest.fixture(scope="module")
def operated(server):
    defaults = ["language=es-MX", "speed=2", "stream=true", "emo_vector=" + ",".join(map(str, SAD))]
    options = [f"--api-key={KEY}", f"--allow-origin={SITE}:443/", *(f"--default={each}" for each in defaults)]
    with Gateway(f"--url={server('tiny-2.5').grpc}", *options, stderr=subprocess.PIPE) as gateway:
        yield gateway


def playable_seconds(data):
    seconds = 0
    with suppress(av.FFmpegError), av.open(io.BytesIO(data)) as file:
        for frame in file.decode(audio=0):
            seconds += frame.samples / frame.sample_rate
    return seconds


@pytest.mark.parametrize(
    ("container", "fields"),
    [
        *((container, {}) for container in ["wav", "mp3", "opus", "aac", "flac", "m4a"]),
        # A low rate lengthens each encoder's own lag. Tempo and loudness hold back the same before any.
        *(
            slow(container, {"sample_rate": 8000})
            for container in ["wav", "mp3", "opus", "aac", "flac", "m4a"]
        ),
        *(slow(container, {"speed": 4}) for container in ["wav", "aac"]),
        *(slow(container, {"loudness": -16}) for container in ["wav", "mp3"]),
    ],
)
def test_the_first_bytes_hold_half_a_second_of_sound(gateway, container, fields):
    long = ENDLESS | {"max_mel_tokens": 200, "seed": 1}
    answer = gateway.speak("Hi.", response_format=container, stream_format="sse", extra_params=long, **fields)
    first, *rest = (base64.b64decode(event["audio"]) for event in events(answer) if "audio" in event)
    assert 0.5 <= playable_seconds(first) < 2 and rest


def test_one_chunk_fills_them_and_a_caller_may_ask_for_less(gateway):
    def first_seconds(**controls):
        fields = {
            "response_format": "pcm",
            "stream_format": "sse",
            "extra_params": ENDLESS | {"max_mel_tokens": 90} | controls,
        }
        return len(base64.b64decode(next(events(gateway.speak("Hi.", **fields)))["audio"])) / 48000

    assert first_seconds(first_chunk_ms=100) < 0.2 and 0.5 <= first_seconds() < 0.7


def test_a_request_comes_before_its_voices_defaults_and_those_before_the_gateways(
    operated, client, forgets_voices
):
    def speak(**fields):
        body = {
            "input": "It is 5.",
            "seed": 1,
            "response_format": "wav",
            "extra_params": QUICK | fields.pop("extra", {}),
        }
        return operated.http.post("/v1/audio/speech", json=body | fields, headers=BEARER)

    def expected(**controls):
        return wav(client.speak("It is 5.", seed=1, **QUICK, **controls).samples)

    assert "content-length" not in speak().headers
    assert untagged(speak(stream=False).content) == expected(lang="es", duration_factor=0.5, emo_vector=SAD)
    form = {
        "name": "Ann",
        "consent": "yes",
        "defaults": json.dumps({"language": "en", "stream": False, "emo_voice": "Ann"}),
    }
    saved = operated.http.post(
        "/v1/audio/voices", data=form, files={"audio_sample": clip("voice_b")}, headers=BEARER
    )
    assert saved.json()["voice"]["defaults"] == json.loads(form["defaults"])
    assert untagged(speak(voice="ann", speed=1).content) == expected(
        voice="ann", lang="en", duration_factor=0.5, emo_voice="ann"
    )
    own = speak(voice="ann", speed=0.5, language="zh_CN", extra={"emo_vector": SAD})
    assert untagged(own.content) == expected(voice="ann", lang="zh", emo_vector=SAD)


def test_a_wrong_default_is_refused_by_name(command, client):
    assert "defaults.sped" in command("gateway", "--port=0", "--default=sped=2").stderr
    assert "one site with no path" in command("gateway", "--port=0", "--allow-origin=*").stderr
    with pytest.raises(InvalidRequest, match=r"defaults\.speed"):
        client.register_voice("Ann", clip("voice_a"), defaults={"speed": 9})


@pytest.mark.parametrize("text", ["---", "...", "😀", "<br>"])
@pytest.mark.parametrize("fields", [{}, {"stream_format": "audio"}])
def test_nothing_to_say_is_a_short_silence_and_a_warning(gateway, text, fields):
    answer = gateway.speak(text, **fields)
    samples, rate = decode(answer.content)
    assert (
        len(samples) == rate // 4 and not samples.any() and "nothing to speak" in answer.headers["X-Warnings"]
    )


@pytest.mark.parametrize(
    ("fields", "name"), [({"text": " \n"}, "input"), ({"language": "xx-YY"}, "language")]
)
def test_an_error_names_the_field_that_was_sent(gateway, fields, name):
    error = gateway.speak(**fields).json()["error"]
    assert error["param"] == name and error["message"].startswith(f"{name} ")


def test_an_answers_id_is_in_the_log(operated):
    refused = operated.http.get("/v1/models").headers["X-Request-Id"]
    kept = operated.http.get("/v1/models", headers=BEARER | {"X-Request-Id": "proxy-7"}).headers[
        "X-Request-Id"
    ]
    for start in (f"{refused} GET /v1/models 401", f"{kept} GET /v1/models 200"):
        assert next(line for line in operated.process.stderr if line.startswith(start))
    assert refused.startswith("req_") and kept == "proxy-7"


def test_open_webui_lists_voices_without_the_key_and_can_do_no_more(
    operated, gateway, client, forgets_voices
):
    client.register_voice("Ann", clip("voice_b"))
    base = operated.http.get("/open-webui", headers=BEARER).json()["base_url"]
    for http, url in [(operated.http, base), (gateway.http, "/open-webui/v1")]:
        assert {"id": "Ann", "name": "Ann"} in http.get(f"{url}/audio/voices").json()["voices"]
        assert http.get(f"{url}/audio/models").json()["models"][0]["id"] == "indextts"
    body = {"input": "Hi.", "voice": "Ann", "model": "indextts", "max_new_tokens": 3}
    assert np.any(decode(operated.http.post(f"{base}/audio/speech", json=body, headers=BEARER).content)[0])
    for method, url in [
        ("POST", f"{base}/audio/speech"),
        ("POST", f"{base}/audio/voices"),
        ("DELETE", f"{base}/audio/voices/Ann"),
        ("GET", "/open-webui/v1/audio/voices"),
        ("GET", "/open-webui/wrong/v1/audio/voices"),
        ("GET", "/open-webui"),
    ]:
        assert operated.http.request(method, url).status_code == 401
    assert gateway.http.get("/v1/audio/voices").json()["voices"] == ["Ann"]


def test_only_a_named_origin_gets_cors_and_its_socket_gives_the_key_as_a_subprotocol(operated, gateway):
    def preflight(http, origin):
        asked = {
            "Origin": origin,
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "authorization",
        }
        return http.options("/v1/audio/speech", headers=asked).headers.get("Access-Control-Allow-Origin")

    assert preflight(operated.http, SITE) == SITE
    assert not preflight(operated.http, "https://other.example") and not preflight(gateway.http, SITE)
    for origin, headers, status in [
        (SITE, BEARER, 200),
        (SITE, {}, 401),
        ("https://other.example", BEARER, 403),
    ]:
        assert operated.http.get("/v1/models", headers=headers | {"Origin": origin}).status_code == status
    with operated.socket(
        origin=SITE, subprotocols=["indextts", f"bearer.{quote(KEY, safe='')}"]
    ) as connection:
        send(connection, "session.config")
        send(connection, "input.done")
        assert connection.subprotocol == "indextts" and until(connection, "session.done")
    with (
        pytest.raises(InvalidStatus, match="401"),
        operated.socket(origin=SITE, subprotocols=["indextts", "bearer.x"]),
    ):
        pass


def test_the_openapi_description_has_the_bodies(gateway):
    paths = gateway.http.get("/openapi.json").json()["paths"]
    speech, batch = (
        paths[path]["post"]["requestBody"]["content"]["application/json"]["schema"]
        for path in ("/v1/audio/speech", "/v1/audio/speech/batch")
    )
    assert speech["required"] == batch["properties"]["items"]["items"]["required"] == ["input"]
    assert {"voice", "speed", "word_timestamps"} <= speech[
        "properties"
    ].keys() and "/v1/audio/voices" in paths
