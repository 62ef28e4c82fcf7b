"""`tts_stream` sends the speech of `tts` in chunks, through the real server."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from indextts_runtime.metrics import LATE_REPORT_SECONDS
from testkit.conformance.kit import TINY, clip
from testkit.servers import Speech, wait_for

QUICK = {"ref_audio": clip("voice_a"), "diffusion_steps": 2, "seed": 5}
# A reward for repeating keeps the stop code away, so every segment runs to `max_mel_tokens`.
ENDLESS = QUICK | {"temperature": 0, "repetition_penalty": 0.01}
TWO = {"text": "Is the coffee ready? Nothing is better than warm bread.", "max_text_tokens_per_segment": 24}
STEPS = "indextts_decoder_steps_total"


@pytest.mark.parametrize("name", TINY)
def test_a_stream_has_the_codes_length_and_details_of_tts(server, name):
    request = ENDLESS | TWO | {"max_mel_tokens": 70 if name == "tiny-2.5" else 140}
    whole, streamed = server(name).speak(**request), list(server(name).stream(**request))
    joined = Speech.join(streamed)

    assert [round(len(chunk.audio) / 22050, 1) for chunk in streamed[:2]] == [0.4, 0.8]
    assert (joined.codes.tolist(), len(joined.audio)) == (whole.codes.tolist(), len(whole.audio))
    assert all(joined.details[key] == whole.details[key] for key in ("seed", "segments", "warnings"))
    assert np.corrcoef(joined.audio, whole.audio)[0, 1] > 0.8
    ends = np.cumsum([len(chunk.audio) for chunk in streamed]) / 22050
    for chunk, start, end in zip(streamed, [0, *ends], ends, strict=False):
        speaking = whole.details["segments"][chunk.details["speaking"]["index"]]
        assert (
            chunk.details["speaking"]["text"] == speaking["text"]
            and speaking["start"] <= start < speaking["end"]
        )
        assert chunk.details["segments"] == ([speaking] if speaking["end"] <= end else [])


@pytest.mark.parametrize("reason", [{"stream_by_segment": True}, {"num_beams": 2}], ids=str)
def test_a_stream_by_segments_equals_tts(server, reason):
    request = ENDLESS | TWO | reason | {"max_mel_tokens": 40}
    streamed = list(server("tiny-2.5").stream(**request))
    assert len(streamed) == 2
    np.testing.assert_array_equal(Speech.join(streamed).audio, server("tiny-2.5").speak(**request).audio)


def assert_engines_rest(running):
    wait_for(lambda: not running.metric("indextts_requests_pending"))
    running.speak("Hi.", max_mel_tokens=2, diffusion_steps=1)  # Waits out the steps that had already begun.
    time.sleep(3 * LATE_REPORT_SECONDS)
    work = running.metric("indextts_engine_seconds_total")
    time.sleep(2 * LATE_REPORT_SECONDS)
    assert running.metric("indextts_engine_seconds_total") == work and running.is_idle()


def test_audio_comes_while_the_talker_is_decoding_and_leaving_stops_every_stage(server):
    running = server("tiny-2.5")
    wait_for(running.is_idle)
    steps, cancelled = running.metric(STEPS), running.metric("indextts_requests_total", status="CANCELLED")
    stream = running.stream(
        "Good morning. " * 300, **ENDLESS, max_text_tokens_per_segment=12, first_chunk_ms=200
    )

    assert round(len(next(stream).audio) / 22050, 1) == 0.2
    stream.close()

    assert_engines_rest(running)
    assert running.metric(STEPS) - steps < 1500  # So the first segment was never decoded to its end.
    assert running.metric("indextts_requests_total", status="CANCELLED") == cancelled + 1


def test_a_first_chunk_overtakes_a_solver_that_is_half_way_and_a_timeout_stops_that(server):
    running = server("tiny-2.5")
    steps = running.metric("indextts_batch_size_count", model="s2mel")
    request = ENDLESS | {"max_mel_tokens": 150, "diffusion_steps": 200, "timeout_seconds": 4}
    with (
        pytest.raises(
            InferenceServerException, match="DEADLINE_EXCEEDED: the request took more than its limit of 4 s"
        ),
        ThreadPoolExecutor() as pool,
    ):
        long = pool.submit(running.speak, "Good morning.", **request)
        wait_for(lambda: running.metric("indextts_batch_size_count", model="s2mel") > steps)
        assert len(Speech.join(running.stream("Hi.", **ENDLESS, max_mel_tokens=5)).codes) == 5
        long.result()
    assert_engines_rest(running)


def test_http_streams_and_errors_name_their_status(server):
    running, route = server("tiny-2.5"), "/v2/models/tts_stream/generate_stream"
    request = {
        "text": "Hello.",
        "seed": 5,
        "max_mel_tokens": 45,
        "diffusion_steps": 1,
        "repetition_penalty": 0.01,
    }
    body = running.fetch("POST", route, request)[1].decode()
    events = [json.loads(line.removeprefix("data: ")) for line in body.splitlines() if line]

    assert [event["is_last"] for event in events] == [False, True]
    audio = np.concatenate([event["audio"] for event in events])
    np.testing.assert_allclose(audio, Speech.join(running.stream(**request)).audio, atol=1e-6)
    assert (
        b"INVALID_ARGUMENT: first_chunk_ms"
        in running.fetch("POST", route, request | {"first_chunk_ms": 0})[1]
    )
    with pytest.raises(InferenceServerException, match=r"^INVALID_ARGUMENT: text has nothing to speak"):
        next(running.stream("..."))
