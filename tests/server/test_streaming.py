"""`tts_stream`, and how its chunks are rendered."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from indextts_runtime.acoustic.mel_request import MelRequest
from indextts_runtime.acoustic.s2mel import S2Mel
from indextts_runtime.acoustic.timing import frame_count
from indextts_runtime.acoustic.vocoder import Vocoder
from indextts_runtime.inputs.params import FlowParams
from indextts_runtime.pipeline import chunking
from tests.support.kit import TINY, clip, error, load_cases
from tests.support.servers import Speech, wait_for

QUICK = {"ref_audio": clip("voice_a"), "diffusion_steps": 2, "seed": 5}
# A reward for repeating keeps the stop code away, so every segment runs to `max_mel_tokens`.
ENDLESS = QUICK | {"temperature": 0, "repetition_penalty": 0.01}
TWO = {"text": "Is the coffee ready? Nothing is better than warm bread.", "max_text_tokens_per_segment": 24}
STEPS = "indextts_decoder_steps_total"


class LocalSegment:
    """The stages in this process. It notes the mel that each piece was made from."""

    def __init__(self, repository, case, repeats, steps):
        self.s2mel, self.vocoder, self.flow = (
            S2Mel(repository),
            Vocoder(repository),
            FlowParams(diffusion_steps=steps),
        )
        recorded, self.mels = case.recorded, []
        self.codes = np.tile(recorded["seg0.codes"], repeats).astype(np.int32)
        self.latents = np.tile(recorded.get("seg0.latents", np.zeros((1, 0), np.float32)), (repeats, 1))
        self.voice = {
            "prompt_mel": recorded["ref_mel"].T,
            **{k: recorded[k] for k in ("prompt_condition", "style")},
        }
        self.spec, self.has_context = repository.manifest.s2mel, True

    def decode(self, at_least):
        return min(at_least, len(self.codes))

    def mel(self, codes, frames, first, spoken):
        spoken = spoken if self.has_context else spoken[:0]
        return self.s2mel.solve(
            MelRequest(
                self.codes[:codes], self.latents[:codes], self.voice, self.flow, 0, frames, first, spoken
            )
        )

    def audio(self, mel, first, end):
        self.mels.append(mel[first:end])
        return self.vocoder.render(mel, first, end)

    def stream(self):
        self.mels = []
        audio = [piece.audio for piece in chunking.Chunker(self.spec, 1, 400).pieces(self)]
        return np.concatenate(self.mels), np.concatenate(audio)


@pytest.mark.parametrize(("name", "repeats"), [("tiny-2.5", 3), ("tiny-2.0", 6)])
def test_chunks_join_exactly_and_context_brings_them_nearer_the_whole(repository, name, repeats):
    segment = LocalSegment(repository(name), load_cases(name)["plain"], repeats, steps=6)
    whole = segment.s2mel.render(segment.codes, segment.latents, segment.voice, segment.flow, 0)
    mel, audio = segment.stream()
    assert len(segment.mels) >= 3
    joins = np.abs(audio - segment.vocoder.render(mel)).max()

    segment.has_context, segment.audio = (
        False,
        lambda mel, first, end: segment.mels.append(mel[first:end]) or mel[:0, 0],
    )
    with_context, without = error(mel, whole), error(segment.stream()[0], whole)
    print(f"joins {joins:.1e}; mel error {with_context:.3f}, and {without:.3f} with no context")
    assert joins < 1e-4 and with_context < 0.9 * without


class CountingSegment:
    """Each frame holds its own number. The talker runs ahead by chance."""

    def __init__(self, codes, receptive_field, random):
        self.codes, self.receptive_field, self.random = codes, receptive_field, random

    def decode(self, at_least):
        return min(at_least + self.random.integers(0, 50), self.codes)

    def mel(self, codes, frames, first, spoken):
        assert codes <= self.codes and first < frames
        assert spoken[:, 0].tolist() == list(range(first - len(spoken), first))
        return np.arange(first, frames, dtype=np.float32)[:, None].repeat(80, axis=1)

    def audio(self, mel, first, end):
        assert first < end and (first == self.receptive_field or mel[0, 0] == 0)
        return mel[first:end, 0]


def test_any_segment_is_covered_once_in_chunks_that_do_not_depend_on_the_talkers_lead(repository):
    random = np.random.default_rng(0)
    for attempt in range(300):
        spec = repository(TINY[attempt % 2]).manifest.s2mel
        codes, factor, first_ms = (
            random.integers(0, random.choice([60, 1815])),
            random.uniform(0.5, 2),
            random.choice([50, 400, 9000]),
        )
        runs = [
            list(
                chunking.Chunker(spec, factor, first_ms).pieces(
                    CountingSegment(codes, spec.vocoder_reach, random)
                )
            )
            for _ in range(2)
        ]
        frames = np.concatenate([piece.audio for piece in runs[0]])
        assert frames.tolist() == list(range(frame_count(codes * spec.frames_per_code, factor)))
        assert [(len(p.audio), p.codes) for p in runs[0]] == [(len(p.audio), p.codes) for p in runs[1]]
        assert sorted(reached := [piece.codes for piece in runs[0]]) == reached and reached[-1] == codes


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
        assert chunk.details["segments"] == [speaking] * bool(speaking["end"] <= end)


@pytest.mark.parametrize("reason", [{"stream_by_segment": True}, {"num_beams": 2}], ids=str)
def test_a_stream_by_segments_equals_tts(server, reason):
    request = ENDLESS | TWO | reason | {"max_mel_tokens": 40}
    streamed = list(server("tiny-2.5").stream(**request))
    assert len(streamed) == 2
    np.testing.assert_array_equal(Speech.join(streamed).audio, server("tiny-2.5").speak(**request).audio)


def test_audio_comes_while_the_talker_is_decoding_and_leaving_stops_every_stage(server):
    running = server("tiny-2.5")
    wait_for(running.is_idle)
    steps, cancelled = running.metric(STEPS), running.metric("indextts_requests_total", status="CANCELLED")
    stream = running.stream(
        "Good morning. " * 300, **ENDLESS, max_text_tokens_per_segment=12, first_chunk_ms=200
    )

    assert round(len(next(stream).audio) / 22050, 1) == 0.2
    assert running.metric(STEPS) - steps < 1500 and running.metric("indextts_kv_slots_used")
    stream.close()

    wait_for(running.is_idle)
    running.speak("Hi.", max_mel_tokens=2, diffusion_steps=1)  # Waits out the steps that had already begun.
    work = running.metric("indextts_batch_size_count")
    time.sleep(0.3)
    assert running.metric("indextts_batch_size_count") == work and running.metric(STEPS) - steps < 1500
    assert running.metric("indextts_requests_total", status="CANCELLED") == cancelled + 1


def test_a_first_chunk_overtakes_a_solver_that_is_half_way_and_a_timeout_stops_that(server):
    running = server("tiny-2.5")
    steps = running.metric("indextts_batch_size_count", model="s2mel")
    request = ENDLESS | {"max_mel_tokens": 500, "diffusion_steps": 200, "timeout_seconds": 4}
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
    wait_for(running.is_idle)
    assert running.metric("indextts_batch_size_count", model="s2mel") - steps < 200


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
