"""The public contract of `tts`, on the real server."""

import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from testkit.conformance.kit import TINY, clip, error
from testkit.servers import wait_for
from testkit.sounds import noise, wav

QUICK = {"max_mel_tokens": 12, "diffusion_steps": 1}
FIXED = QUICK | {"seed": 7}
TWO_SENTENCES = "Is the Coffee ready? Nothing is better than warm bread."


@pytest.fixture
def tts(server):
    return server("tiny-2.5")


def test_the_drawn_seed_repeats_the_result(tts):
    first = tts.speak("Good morning.", **QUICK)
    again = tts.speak("Good morning.", seed=first.details["seed"], **QUICK)

    assert first.audio.dtype == np.float32 and np.abs(first.audio).max() <= 1
    assert len(first.audio) == 256 * int(2 * len(first.codes) * 1.72)
    np.testing.assert_array_equal(again.audio, first.audio)
    assert tts.speak("Good morning.", **QUICK).details["seed"] != first.details["seed"]


def test_the_defaults_are_those_of_the_contract(tts, exported):
    spelled_out = {
        "ref_audio": (exported("tiny-2.5") / "tts/1/default_voice.wav").read_bytes(),
        "lang": "auto",
        "duration_factor": 1,
        "temperature": 0.8,
        "top_p": 0.8,
        "top_k": 30,
        "repetition_penalty": 10,
        "num_beams": 1,
        "max_mel_tokens": 1500,
        "cfg_rate": 0.7,
        "fade_ms": 20,
        "use_random": False,
    }
    # A whole sentence at all 25 steps would take long, so the steps are compared on a shorter request.
    brief = {"max_mel_tokens": 2, "ref_audio": clip("voice_a")}
    for given, defaults in [({"diffusion_steps": 1}, spelled_out), (brief, {"diffusion_steps": 25})]:
        plain, expected = (tts.speak("Good morning.", seed=1, **given, **more) for more in ({}, defaults))
        np.testing.assert_array_equal(plain.audio, expected.audio)


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 8},
        {"temperature": 3},
        {"top_k": 1},
        {"top_p": 0.1},
        {"repetition_penalty": 0.2},
        {"lang": "ES"},
        {"emo_vector": [1.2, 0, 0, 0, 0, 0, 0, 0]},
        {"emo_audio": clip("emotion")},
        {"ref_audio": clip("voice_b")},
    ],
    ids=lambda change: next(iter(change)),
)
def test_talker_controls_change_the_codes(tts, change):
    usual = FIXED | {"max_mel_tokens": 30, "duration_factor": 0.5, "ref_audio": clip("voice_a")}
    assert (
        tts.speak("Good day.", **usual | change).codes.tolist()
        != tts.speak("Good day.", **usual).codes.tolist()
    )


@pytest.mark.parametrize("change", [{"diffusion_steps": 3}, {"cfg_rate": 0}, {"cfg_rate": 2}], ids=str)
def test_flow_controls_change_only_the_sound(tts, change):
    usual, changed = tts.speak("Good day.", **FIXED), tts.speak("Good day.", **FIXED | change)
    np.testing.assert_array_equal(changed.codes, usual.codes)
    assert error(changed.audio, usual.audio) > 0.01


def test_no_guidance_is_the_limit_of_a_little(tts):
    none, little = (tts.speak("Good day.", **FIXED, cfg_rate=rate) for rate in (0, 1e-6))
    assert error(none.audio, little.audio) < 1e-4


@pytest.mark.parametrize(("name", "frames"), [("tiny-2.5", 129), ("tiny-2.0", 64)])
def test_duration_factor_sets_the_frames(server, name, frames):
    speech = server(name).speak(
        "Hello there.", temperature=0, max_mel_tokens=25, duration_factor=1.5, diffusion_steps=1
    )
    assert (len(speech.codes), len(speech.audio)) == (25, frames * 256)


def test_a_segment_too_short_for_one_frame_is_reported(server):
    speech = server("tiny-2.0").speak("Hello there.", temperature=0, max_mel_tokens=1, duration_factor=0.5)
    assert (len(speech.codes), len(speech.audio)) == (1, 0)
    assert "segment 0 has no sound; try another seed" in speech.details["warnings"]


@pytest.mark.parametrize("name", TINY)
def test_details_tie_the_audio_to_the_typed_text(server, name):
    controls = FIXED | {"temperature": 0, "max_text_tokens_per_segment": 22, "interval_silence": 100}
    speech = server(name).speak(TWO_SENTENCES, **controls)

    first, second = speech.details["segments"]
    assert [first["text"], second["text"]] == ["Is the Coffee ready? ", "Nothing is better than warm bread."]
    assert first["spoken"].lower() == "is the coffee ready?"
    assert (first["start"], second["end"]) == (0, len(speech.audio) / 22050)
    pause = speech.audio[round(first["end"] * 22050) : round(second["start"] * 22050)]
    assert len(pause) == 2205 and not pause.any()
    assert "segment 1 was cut off at max_mel_tokens (12)" in speech.details["warnings"]


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("**Dr.** Vale paid $5 at 10:30 🎉", "Doctor Vale paid five dollars at ten thirty"),
        ("我們3~5天到", "我们三到五天到"),
        ("会議は3時です", "会議 は 三 時 です"),
        ("¿Son 21 kg?", "veintiún kilogramos"),
    ],
)
def test_text_is_normalised_by_default(tts, text, spoken):
    (segment,) = tts.speak(text, **FIXED | {"max_mel_tokens": 2}).details["segments"]
    assert segment["text"] == text and spoken in segment["spoken"]


def test_a_short_text_is_prepared_while_a_long_one_is(tts):
    times = " ".join(f"{minute // 60}:{minute % 60:02}," for minute in range(400))
    accepted = tts.calls("text_frontend")
    with ThreadPoolExecutor() as pool:
        long = pool.submit(tts.infer, "text_frontend", {"text": times})
        wait_for(lambda: tts.calls("text_frontend") > accepted)
        assert tts.infer("text_frontend", {"text": "Hi."}).as_numpy("spoken") == [b"Hi."]
        assert not long.done()
    assert b"six thirty" in b" ".join(long.result().as_numpy("spoken"))


def test_the_fade_touches_only_the_end(tts):
    plain, faded = (tts.speak("Good day.", **FIXED, fade_ms=ms).audio for ms in (0, 10))
    np.testing.assert_array_equal(faded[:-220], plain[:-220])
    np.testing.assert_allclose(
        faded[-220:], plain[-220:] * np.cos(np.arange(1, 221) / 440 * np.pi) ** 2, atol=1e-6
    )


def test_the_generate_route_takes_a_data_url(tts):
    url = "data:audio/wav;base64," + base64.b64encode(clip("voice_b")).decode()
    status, body = tts.fetch("POST", "/v2/models/tts/generate", {"text": "你好", "ref_audio": url, **FIXED})

    assert status == 200
    answer, expected = json.loads(body), tts.speak("你好", ref_audio=clip("voice_b"), **FIXED)
    assert answer["codes"] == expected.codes.tolist()
    assert json.loads(answer["details"])["segments"][0]["text"] == "你好"


def test_a_clip_is_encoded_once_however_many_bring_it(tts):
    voice, feeling = wav(noise(1.5, seed=1)), wav(noise(1.5, seed=2))
    before = tts.calls("conditioning_encoders")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: tts.speak("Hi.", ref_audio=voice, emo_audio=feeling, **QUICK), range(12)))
    assert tts.calls("conditioning_encoders") - before == 2


def test_a_long_clip_is_cut_and_the_caller_told_every_time(tts):
    samples = noise(17)
    expected = tts.speak("Hi.", ref_audio=wav(samples[: 15 * 22050]), **FIXED)
    for _ in range(2):
        speech = tts.speak("Hi.", ref_audio=wav(samples), **FIXED)
        assert "only the first 15 s of ref_audio were used" in speech.details["warnings"]
    np.testing.assert_array_equal(speech.audio, expected.audio)


def test_a_cancelled_request_stops_its_work(tts):
    before = tts.calls("s2mel")
    with tts.client() as client:
        inputs = tts.tensors(
            "tts", {"text": "Good morning. " * 1000, "max_text_tokens_per_segment": 12} | QUICK
        )
        call = client.async_infer("tts", inputs, lambda result, error: None)
        while tts.calls("s2mel") == before:
            time.sleep(0.01)
        call.cancel()
    wait_for(tts.is_idle)
    assert tts.calls("s2mel") - before < 100


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"text": ""}, "text has nothing to speak"),
        ({"text": "。！……？ \n"}, "text has nothing to speak"),
        ({"text": b"caf\xe9"}, "text must be UTF-8"),
        ({"text": "a" * 20_001}, "text may have at most 20,000 characters"),
        ({"lang": "klingon"}, "lang must be auto, zh, en, ja, es, ar, zhen"),
        ({"ref_audio": b""}, "ref_audio cannot be decoded"),
        ({"ref_audio": __file__}, "ref_audio cannot be decoded"),
        ({"ref_audio": "data:audio/wav;base64,A"}, "ref_audio is a data: URL whose base64 is damaged"),
        ({"ref_audio": wav(noise(0.9))}, "ref_audio must be at least 1 s long"),
        ({"emo_audio": wav(np.zeros(44100))}, "emo_audio is silent"),
        ({"emo_vector": [0, 0, 0, 0, 0, 0, 0, 1.21]}, "emo_vector must be 8 weights between 0 and 1.2"),
        ({"emo_vector": [np.nan] * 8}, "emo_vector must be 8 weights"),
        ({"emo_alpha": 1.1}, "emo_alpha must be between 0 and 1, not 1.1"),
        ({"duration_factor": 0.4}, "duration_factor must be between 0.5 and 2"),
        ({"temperature": np.nan}, "temperature must be between"),
        ({"top_p": 1.5}, "top_p must be between 0 and 1"),
        ({"top_k": -1}, "top_k must be between"),
        ({"repetition_penalty": 0}, "repetition_penalty must be between"),
        ({"max_mel_tokens": 1816}, "max_mel_tokens must be between 1 and 1815"),
        ({"max_text_tokens_per_segment": 0}, "max_text_tokens_per_segment must be between 1 and 600"),
        ({"interval_silence": -1}, "interval_silence must be between"),
        ({"diffusion_steps": 0}, "diffusion_steps must be between"),
        ({"cfg_rate": np.inf}, "cfg_rate must be between"),
        ({"fade_ms": -1}, "fade_ms must be between"),
        ({"seed": 2**32}, "seed must be between 0 and 4294967295"),
        ({"voice": "ann"}, "voice must be a registered voice, and there is none called 'ann'"),
        ({"voice": "ann", "ref_audio": b""}, "voice takes the place of ref_audio"),
        ({"emo_voice": "ann"}, "emo_voice must be a registered voice"),
        ({"emo_text": "a" * 1001}, "emo_text may have at most 1,000 characters"),
        ({"target_seconds": 0}, "target_seconds must be between"),
        ({"timeout_seconds": -1}, "timeout_seconds must be between"),
        ({"num_beams": 5}, "num_beams must be between 1 and 4"),
        (
            {"text": "Good day. " * 500, "max_text_tokens_per_segment": 8, "interval_silence": 60_000},
            "text and interval_silence may give at most 4 hours",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_by_name(tts, inputs, message):
    for protocol, status in [("grpc", "StatusCode.INVALID_ARGUMENT"), ("http", "400")]:
        with pytest.raises(InferenceServerException) as refusal:
            tts.speak(protocol=protocol, **{"text": "Hello."} | inputs)
        assert refusal.value.status() == status
        assert refusal.value.message().startswith(f"INVALID_ARGUMENT: {message}")
    assert len(tts.speak("Hello.", ref_audio=clip("voice_a"), **FIXED | {"max_mel_tokens": 2}).audio)


@pytest.mark.parametrize("length", [7, 9])
def test_an_emotion_vector_of_another_length_is_refused(tts, length):
    with pytest.raises(InferenceServerException, match=r"'emo_vector'.*Expected \[8\]") as refusal:
        tts.speak("Hello.", emo_vector=[0] * length)
    assert refusal.value.status() == "StatusCode.INVALID_ARGUMENT"
