"""The gateway's HTTP routes, through OpenAI's own package and as vLLM-Omni's clients call them."""

import base64
import http.client
import json

import httpx2
import numpy as np
import openai
import pytest

from testkit.conformance.kit import clip
from testkit.gateways import ENDLESS, LONG_TEXT, QUICK, cancels_its_work, data_url, events
from testkit.servers import wait_for
from testkit.sounds import decode, wav
from tests.support.labels import untagged

TEXT = "Is the coffee ready? Nothing is better than warm bread."
CONTROLS = QUICK | {"max_text_tokens_per_segment": 24, "first_chunk_ms": 200, "seed": 9}
REQUEST = {"model": "tts-1", "voice": "alloy", "input": TEXT, "extra_body": {"extra_params": CONTROLS}}
MEDIA_TYPES = {"mp3": "mpeg", "opus": "ogg", "aac": "aac", "flac": "flac", "wav": "wav", "pcm": "pcm"}
VOICES = "/v1/audio/voices"


@pytest.fixture(scope="module")
def expected(server):
    return server("tiny-2.5").speak(TEXT, **CONTROLS)


def upload(gateway, name, audio, **fields):
    form = {"name": name, "consent": "form 7", **fields}
    return gateway.http.post(VOICES, data=form, files={"audio_sample": ("me.wav", audio, "audio/wav")})


@pytest.mark.parametrize("delivery", ["whole", "chunked", "sse"])
@pytest.mark.parametrize("name", MEDIA_TYPES)
def test_each_format_decodes_to_the_full_length(gateway, expected, name, delivery):
    speech = gateway.openai().audio.speech
    if delivery == "whole":
        response = speech.create(**REQUEST, response_format=name).response
        data = response.content
        assert int(response.headers["content-length"]) == len(data)
    elif delivery == "chunked":
        with speech.with_streaming_response.create(**REQUEST, response_format=name) as response:
            data = response.read()
        assert response.headers["transfer-encoding"] == "chunked"
    else:
        with speech.with_streaming_response.create(
            **REQUEST, response_format=name, stream_format="sse"
        ) as response:
            *deltas, done = events(response)
        data = b"".join(base64.b64decode(delta["audio"]) for delta in deltas)
        assert {(delta["type"], delta["response_format"]) for delta in deltas} == {
            ("speech.audio.delta", name)
        }
        assert len(deltas) >= len(expected.details["segments"]) > 1 and done["type"] == "speech.audio.done"
        assert [done["usage"][f"{kind}_tokens"] for kind in ("input", "output", "total")] == [
            len(TEXT),
            len(expected.codes),
            len(TEXT) + len(expected.codes),
        ]
        assert done["details"]["segments"] == expected.details["segments"]

    media_type = "text/event-stream" if delivery == "sse" else f"audio/{MEDIA_TYPES[name]}"
    assert response.headers["content-type"].startswith(media_type) and response.headers["x-seed"] == "9"
    samples, rate = decode(data, "s16le" if name == "pcm" else None, 24000)
    extra = len(samples) - len(expected.audio) * rate / 22050
    # MP3 and AAC start late, and fill their last frame. Resampling rounds to a sample.
    assert -2 < extra < (2 * 1152 if name in ("mp3", "aac") else 2)
    assert data.count(b"RIFF") == data.count(b"WAVE") == (name == "wav")
    if name == "wav":
        assert untagged(data) == wav(expected.audio) if delivery == "whole" else data[40:44] == b"\xff" * 4


def test_the_default_format_is_that_of_the_api_which_the_request_is_written_for(gateway):
    short = {"max_new_tokens": 3, "input": "Hi."}
    answer = gateway.openai().audio.speech.create(
        model="any", voice={"id": "Nova"}, input="Hi.", extra_body=short
    )
    assert answer.response.headers["content-type"] == "audio/mpeg"
    for fields in (
        {"model": "m"},
        {"model": "m", "voice": "default", "ref_audio": data_url(clip("voice_a"))},
    ):
        assert gateway.http.post("/v1/audio/speech", json=short | fields).content[:4] == b"RIFF"
    assert gateway.speak(stream=True).headers["content-type"].startswith("text/event-stream")


@pytest.mark.parametrize("stream_format", [openai.omit, "audio"])
@pytest.mark.parametrize("speed", [0.25, 0.8, 2.5, 4])
def test_the_whole_range_of_speed_changes_the_length(gateway, server, speed, stream_format):
    controls = {"max_mel_tokens": 25, "diffusion_steps": 1, "seed": 1}
    request = REQUEST | {
        "input": "Hello.",
        "extra_body": {"extra_params": controls},
        "response_format": "wav",
    }
    answer = gateway.openai().audio.speech.create(**request, speed=speed, stream_format=stream_format)
    usual = len(server("tiny-2.5").speak("Hello.", **controls).audio)
    assert abs(len(decode(answer.content)[0]) - usual / speed) <= 256 * max(1, 1 / speed)  # A mel frame.


def test_vllm_omnis_fields_reach_the_server(gateway, server):
    shared = {"temperature": 0.5, "top_p": 0.9, "text_normalization": False, "diffusion_steps": 1}
    extra = shared | {"emo_audio": data_url(clip("voice_b")), "emo_alpha": 7, "top_k": -1, "lang": "Mandarin"}
    fields = {"ref_audio": data_url(clip("voice_a")), "speaker": "ignored", "ref_text": "x", "speed": None}

    answer = gateway.speak(
        "Hi 2.", **fields, seed=5, max_new_tokens=8, extra_params=extra | {"emo_text": None}
    )

    sent = {"ref_audio": clip("voice_a"), "emo_audio": clip("voice_b"), "top_k": 0, "lang": "zh"}
    assert untagged(answer.content) == wav(
        server("tiny-2.5").speak("Hi 2.", **shared, **sent, seed=5, max_mel_tokens=8).audio
    )


def test_a_64_bit_seed_repeats_and_its_high_bits_count(gateway):
    answers = [gateway.speak(seed=seed) for seed in (2**63 - 1, 2**63 - 1, 2**62 - 1, -(2**63), 0)]
    assert {answer.status_code for answer in answers} == {200}
    assert answers[0].content == answers[1].content and len({answer.content for answer in answers}) == 4
    drawn = gateway.speak(max_new_tokens=4096)
    assert gateway.speak(seed=int(drawn.headers["x-seed"])).content == drawn.content


@pytest.mark.parametrize("stream_format", [None, "audio", "sse"])
def test_telephone_audio(gateway, expected, stream_format):
    fields = {"response_format": "mulaw", "loudness": -20, "extra_params": CONTROLS}
    answer = gateway.speak(TEXT, **fields, stream_format=stream_format)
    parts = (
        [base64.b64decode(e.get("audio", "")) for e in events(answer)]
        if stream_format == "sse"
        else [answer.content]
    )
    assert (answer.headers["x-sample-rate"], sum(map(len, parts))) == (
        "8000",
        round(len(expected.audio) * 8000 / 22050),
    )


def test_instructions_that_the_server_cannot_use_are_a_warning(gateway):
    answer = gateway.speak(instructions="Cheerful.")
    assert answer.status_code == 200 and "--emotion-text" in json.loads(answer.headers["x-warnings"])[0]


@pytest.mark.parametrize("stream_format", [openai.omit, "audio", "sse"])
@pytest.mark.parametrize(
    ("change", "param", "message"),
    [
        ({"input": "  "}, "input", "input has nothing to speak"),
        ({"voice": "nobody"}, "voice", "none called 'nobody'"),
        ({"speed": 4.1}, "speed", "less than or equal to 4"),
        ({"response_format": "ogg"}, "response_format", "'mp3', 'opus'"),
        ({"extra_body": {"ref_audio": "data:audio/wav;base64,AAAA"}}, "ref_audio", "ref_audio"),
        ({"extra_body": {"extra_params": {"emo_vector": [1]}}}, "emo_vector", "8 numbers"),
        ({"extra_body": {"extra_params": {"emo_text": "Glad"}}}, "emo_text", "--emotion-text"),
        ({"extra_body": {"extra_params": {"colour": 1}}}, "extra_params.colour", "no control"),
        ({"extra_body": {"extra_params": {"target_seconds": 1}}, "speed": 2}, "speed", "only one"),
        ({"extra_body": {"word_timestamps": True}}, "word_timestamps", "--aligner"),
        ({"extra_body": {"sample_rate": 100}}, "sample_rate", "8000"),
    ],
)
def test_a_mistake_is_openais_error_also_when_streaming(gateway, change, param, message, stream_format):
    with pytest.raises(openai.BadRequestError) as caught:
        gateway.openai().audio.speech.create(**REQUEST | change, stream_format=stream_format)
    assert (caught.value.type, caught.value.param) == ("invalid_request_error", param)
    assert message in caught.value.body["message"]


@pytest.mark.parametrize(
    "body", [b"", b"[1]", b"{}", b'{"input": 1}', b'{"input": "\\ud800"}', b"\xff", b"[" * 9999]
)
def test_a_body_that_is_no_request_gets_the_envelope(gateway, body):
    answer = gateway.http.post("/v1/audio/speech", content=body)
    assert answer.status_code == 400 and set(answer.json()["error"]) == {"message", "type", "param", "code"}


def test_models_health_and_unknown_routes(gateway):
    sdk = gateway.openai()
    assert "tts-1" in [model.id for model in sdk.models.list()] and sdk.models.retrieve("a/b").id == "a/b"
    assert gateway.http.get("/health").json() == {"status": "ok"}
    with pytest.raises(openai.NotFoundError, match="Not Found"):
        sdk.embeddings.create(model="m", input="x")


def test_voices_are_uploaded_listed_used_and_deleted(gateway, forgets_voices):
    name, audio = "a/b? <c> é%", clip("voice_b")
    voice = upload(gateway, name, audio, ref_text="Words.", speaker_description="low").json()["voice"]
    given = {"name": name, "consent": "form 7", "ref_text": "Words.", "speaker_description": "low"}
    assert voice.items() >= (given | {"mime_type": "audio/wav", "file_size": len(audio)}).items()
    listing = gateway.http.get(VOICES).json()
    assert name in listing["voices"] and voice in listing["uploaded_voices"] and voice["created_at"] > 1.7e9

    cloned = gateway.speak(ref_audio=data_url(audio), seed=1).content
    assert (
        gateway.speak(speaker=name.upper(), seed=1).content
        == cloned
        != gateway.speak(voice="echo", seed=1).content
    )
    upload(gateway, "Echo", audio)
    assert gateway.speak(voice="echo", seed=1).content == cloned

    route = f"{VOICES}/a%2Fb%3F%20%3Cc%3E%20%C3%A9%25"
    assert [gateway.http.delete(route).status_code for _ in range(2)] == [200, 404]


@pytest.mark.parametrize(
    ("name", "audio", "fields", "param"),
    [
        ("..", None, {}, "name"),
        ("a\nb", None, {}, "name"),
        ("a", b"text", {}, "audio_sample"),
        ("a", None, {"consent": ""}, "consent"),
    ],
)
def test_a_bad_upload_names_its_field(gateway, name, audio, fields, param):
    answer = upload(gateway, name, audio or clip("voice_a"), **fields)
    assert (answer.status_code, answer.json()["error"]["param"]) == (400, param)


def test_a_batch_inherits_its_options_and_each_item_fails_alone(gateway):
    shared = {"ref_audio": data_url(clip("voice_b")), "seed": 2, "extra_params": QUICK}
    items = [
        {"input": "One."},
        {"input": "Two.", "voice": "nobody"},
        {"input": "Three.", "response_format": "flac"},
    ]

    answer = gateway.http.post("/v1/audio/speech/batch", json={"items": items, **shared}).json()

    first, second, third = answer["results"]
    assert (answer["total"], answer["succeeded"], answer["failed"]) == (3, 2, 1)
    alone = decode(gateway.speak("One.", **shared).content)[0]
    np.testing.assert_allclose(decode(base64.b64decode(first["audio_data"]))[0], alone, atol=1 / 32767)
    assert (second["index"], second["status"]) == (1, "error") and "'nobody'" in second["error"]
    assert (first["media_type"], third["media_type"]) == ("audio/wav", "audio/flac")
    for count in (0, 33):
        assert (
            gateway.http.post("/v1/audio/speech/batch", json={"items": items[:1] * count}).status_code == 400
        )


@pytest.mark.parametrize("delivery", ["whole", "batch", "audio", "sse"])
def test_hanging_up_cancels_the_work(gateway, server, delivery):
    body = {"input": LONG_TEXT, "extra_params": ENDLESS}
    with cancels_its_work(server("tiny-2.5")):
        if delivery in ("audio", "sse"):
            with gateway.http.stream(
                "POST", "/v1/audio/speech", json=body | {"stream_format": delivery}
            ) as answer:
                assert next(answer.iter_bytes())
        else:
            route, body = ("speech/batch", {"items": [body]}) if delivery == "batch" else ("speech", body)
            connection = http.client.HTTPConnection(gateway.url.removeprefix("http://"))
            connection.request("POST", f"/v1/audio/{route}", json.dumps(body))
            wait_for(lambda: not server("tiny-2.5").is_idle())
            connection.close()


def test_a_failure_half_way_cannot_be_taken_for_the_end(gateway):
    fields = {"extra_params": ENDLESS | {"timeout_seconds": 2, "first_chunk_ms": 50}}
    body, received = {"input": LONG_TEXT, "stream_format": "sse", **fields}, []
    with (
        gateway.http.stream("POST", "/v1/audio/speech", json=body) as answer,
        pytest.raises(httpx2.RemoteProtocolError, match="incomplete"),
    ):
        received.extend(events(answer))
    first, *_, last = received
    assert (first["type"], last["type"]) == ("speech.audio.delta", "speech.audio.error")
    assert last["error"].items() >= {"code": "timeout", "partial_audio": True, "action": "discard"}.items()
    with pytest.raises(httpx2.RemoteProtocolError, match="incomplete"):
        gateway.speak(LONG_TEXT, stream_format="audio", **fields)
    assert gateway.speak(LONG_TEXT, extra_params=ENDLESS | {"timeout_seconds": 0.1}).status_code == 504
