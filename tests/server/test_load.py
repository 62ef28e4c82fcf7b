"""The server under load, with callers that leave, stall or go astray, and with models that die."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import grpc
import numpy as np
import pytest
from tritonclient.grpc import service_pb2_grpc
from tritonclient.grpc._utils import _get_inference_request
from tritonclient.utils import InferenceServerException

from testkit import exports
from testkit.conformance.kit import clip, load_cases
from testkit.gateways import Gateway
from testkit.load import Call, assert_same
from testkit.servers import Server, Speech, command_after, wait_for
from tests.support.batching import assert_same_alone_and_together
from tests.support.make import run_make
from tests.support.tiers import slow

SHORT = {"text": "Hello.", "ref_audio": clip("voice_a"), "seed": 1, "max_mel_tokens": 4, "diffusion_steps": 1}
LONG = SHORT | {"text": "Good morning. " * 500, "max_text_tokens_per_segment": 12, "max_mel_tokens": 20}
QUEUE = 8


@pytest.fixture(scope="module")
def small(exported, tmp_path_factory):
    """A server with low limits, which these tests may harm."""
    log = tmp_path_factory.mktemp("log") / "stderr"
    limits = ["--max-requests=4", f"--max-queue={QUEUE}", "--max-sequences=3", "--answer-buffer-mb=60"]
    limits.append("--max-streams=4")
    impatient = command_after("from indextts_runtime.server import watch; watch.BACKLOG_SECONDS = 5")
    with (
        log.open("w") as file,
        Server(exported("tiny-2.0"), *limits, command=impatient, stderr=file) as running,
    ):
        running.log = log
        yield running


def test_32_mixed_requests_at_once_give_the_survivors_their_results_alone(server):
    running, calls = server("tiny-2.5"), [Call.draw(seed, voices=6) for seed in range(100, 132)]
    assert len({(call.fate, call.streams) for call in calls}) == 6
    alone = [call.make(running) if call.fate == "answered" else None for call in calls]

    def batches():
        return np.array(
            [
                [running.metric(f"indextts_batch_size_{part}", model=model) for part in ("sum", "count")]
                for model in ("gpt_decoder", "s2mel", "bigvgan")
            ]
        )

    before = batches()
    with ThreadPoolExecutor(32) as pool:
        together = list(pool.map(lambda call: call.make(running), calls))

    for speech, expected in zip(together, alone, strict=True):
        assert_same(speech, expected)
    wait_for(running.is_idle)
    rows, steps = (batches() - before).T
    print(f"mean batch of the decoder, S2Mel and BigVGAN: {rows / steps}")
    assert (rows > steps).all()


@pytest.mark.slow
def test_100_streams_run_at_once_if_the_operator_admits_them(server):
    running = server("tiny-2.0")
    request = LONG | {"text": "Good morning. " * 50, "max_mel_tokens": 3}
    with ThreadPoolExecutor(100) as pool:
        with closing(running.stream(**request)) as alone:
            expected = next(alone)
        wait_for(running.is_idle)

        streams = [running.stream(**request) for _ in range(100)]
        for chunk in pool.map(next, streams):
            assert_same(chunk, expected)
        assert running.metric("indextts_requests_pending", model="tts_stream") == 100
        list(pool.map(lambda stream: stream.close(), streams))
        wait_for(running.is_idle)


@pytest.mark.slow
def test_a_short_soak(exported):
    exports.with_aligner(exported("tiny-2.5"))
    output = run_make("soak", "OPTIONS=--requests 150 --rounds 2 --voices 12")
    assert "150 after" in output and "too few rounds to judge memory" in output


@pytest.mark.slow
def test_requests_wait_their_turn_when_the_cache_is_full(small):
    steps, sequence_steps = assert_same_alone_and_together(small)
    assert steps < sequence_steps <= 3 * steps


@pytest.mark.parametrize("streams", [False, True])
def test_a_flood_of_ten_times_the_queue_is_turned_away_at_once(small, streams):
    expected, model, places, refusals = (
        small.speak(**SHORT),
        "tts_stream" if streams else "tts",
        4 + QUEUE,
        [],
    )
    wait_for(small.is_idle)
    with small.client() as holder, small.client() as flooder, Gateway(f"--url={small.grpc}") as front:
        holder.start_stream(lambda result, error: None)
        for _ in range(places):
            holder.async_stream_infer(model, small.tensors(model, LONG))
        wait_for(lambda: small.metric("indextts_requests_pending") == places)

        inputs, note = small.tensors(model, SHORT), lambda result, error: refusals.append(error)
        flooder.start_stream(note)
        for _ in range(10 * places):
            flooder.async_stream_infer(model, inputs) if streams else flooder.async_infer(model, inputs, note)
        wait_for(lambda: len(refusals) == 10 * places)
        assert small.metric("indextts_requests_pending") == places  # The refusals waited for no work to end.
        wait_for(lambda: small.probe("/ready") == 503)
        assert small.fetch("GET", "/ready", address=small.health)[1] == b"overloaded\n"
        assert small.probe("/live") == 200 and front.http.get("/health").status_code == 503
        holder.stop_stream(cancel_requests=True)
        wait_for(lambda: small.probe("/ready") == front.http.get("/health").status_code == 200)
    assert {error.message() for error in refusals} == {"UNAVAILABLE: the queue is full; try again shortly"}
    assert streams or refusals[0].status() == "StatusCode.UNAVAILABLE"

    wait_for(small.is_idle)
    with ThreadPoolExecutor(places) as pool:
        for speech in pool.map(lambda _: small.speak(**SHORT), range(places)):
            assert_same(speech, expected)


def test_a_request_that_times_out_in_the_queue_gives_up_its_place(small):
    wait_for(small.is_idle)
    streams = [small.stream(**LONG) for _ in range(4)]
    assert all(len(next(stream).audio) for stream in streams)
    with pytest.raises(InferenceServerException, match=r"^DEADLINE_EXCEEDED"):
        next(small.stream(**SHORT, timeout_seconds=0.2))
    wait_for(lambda: small.metric("indextts_requests_pending") == 4)
    for stream in streams:
        stream.close()
    wait_for(small.is_idle)


def zeros(*shape):
    return np.zeros(shape, np.float32)


VOICE = {"prompt_mel": zeros(90, 80), "prompt_condition": zeros(90, 42), "style": zeros(22)}
MEL_REQUEST = VOICE | {"codes": [1, 2], "latents": zeros(2, 72), "diffusion_steps": 1}
PROMPT = {"speaker_latents": zeros(32, 72), "emotion": zeros(72), "text_ids": [0, 5, 1], "text_lengths": [3]}
CLIP = {
    "w2v_input": zeros(50, 160),
    "w2v_mask": [True] * 50,
    "fbank": zeros(100, 80),
    "prompt_mel": zeros(90, 80),
    "input_name": "ref_audio",
}
STRAY = [
    ("gpt_decoder", {"sequences": [1], "release": True}, "this model holds other requests' state"),
    ("talker", {"drop": True}, "text_lengths must name one segment"),
    ("talker", PROMPT | {"hold": True}, "text_lengths must name one segment"),
    ("talker", PROMPT | {"text_ids": [0, 9999, 1]}, "text_ids must be"),
    ("talker", PROMPT | {"emotion": zeros(71)}, "emotion must be"),
    ("s2mel", {"drop": True}, "drop is only"),
    ("s2mel", {}, "codes must be"),
    ("s2mel", MEL_REQUEST | {"codes": [1, 149]}, "codes must be between 0 and 148"),
    ("s2mel", MEL_REQUEST | {"latents": zeros(3, 72)}, "latents must be"),
    ("s2mel", MEL_REQUEST | {"prompt_mel": zeros(5, 80)}, "prompt_mel must be"),
    ("s2mel", MEL_REQUEST | {"prompt_mel": zeros(91, 80)}, "prompt_condition must have"),
    ("s2mel", MEL_REQUEST | {"style": zeros(22) + np.nan}, "style must be finite"),
    ("s2mel", MEL_REQUEST | {"frames": 10**9}, "frames must be"),
    ("s2mel", MEL_REQUEST | {"spoken_mel": zeros(2, 80)}, "spoken_mel must be"),
    ("bigvgan", {"mel": zeros(9000, 80)}, "mel must be"),
    ("bigvgan", {"mel": zeros(5, 80), "first": 3, "end": 2}, "end must be"),
    ("conditioning_encoders", CLIP | {"w2v_mask": [True]}, "w2v_mask must be"),
    ("conditioning_encoders", CLIP | {"fbank": zeros(3, 80)}, "fbank must be"),
    ("voice_encoder", {"clip": b"x", "input_name": "ref_audio"}, "ref_audio cannot be decoded"),
    ("text_frontend", {"text": "Hi", "max_text_tokens_per_segment": -1}, "max_text_tokens_per_segment must"),
]


def test_stray_calls_to_the_inner_models_are_checked_and_disturb_nobody(server):
    running, case = server("tiny-2.0"), load_cases("tiny-2.0")["two_segments"]
    with ThreadPoolExecutor() as pool:
        pending = pool.submit(running.speak, **case.inputs)
        for model, inputs, message in STRAY:
            with pytest.raises(InferenceServerException, match=f"INVALID_ARGUMENT: {message}"):
                running.infer(model, inputs or {"seed": 1})
        assert len(running.infer("talker", PROMPT | {"max_mel_tokens": 5}).as_numpy("codes")) == 5
        assert running.infer("s2mel", MEL_REQUEST | {"style": zeros(22) + 1e38}).as_numpy("mel").shape == (
            3,
            80,
        )
        case.assert_matches(pending.result())
    wait_for(running.is_idle)


@pytest.mark.slow
def test_a_reader_that_stalls_costs_bounded_memory(small):
    """Long pauses make much audio quickly: 5 MB a chunk, and 1.2 GB in all."""
    request = {"text": "Good morning. " * 230, "max_text_tokens_per_segment": 12, "interval_silence": 60_000}
    triton = small.model_process("tts").parent()
    before = triton.memory_info().rss
    channel = grpc.insecure_channel(small.grpc)
    message = _get_inference_request(
        "tts_stream",
        small.tensors("tts_stream", SHORT | request),
        "",
        "",
        None,
        0,
        False,
        False,
        0,
        None,
        None,
    )
    unread = service_pb2_grpc.GRPCInferenceServiceStub(channel).ModelStreamInfer(iter([message]))

    wait_for(lambda: small.probe("/ready") == 503)
    with pytest.raises(
        InferenceServerException, match="UNAVAILABLE: the server's buffer for answers is full"
    ):
        small.speak(**SHORT)
    wait_for(small.is_idle)
    assert triton.memory_info().rss - before < (60 + 40) * 2**20

    # Triton may keep what a caller leaves unread of a request that has ended. It is then started again.
    unread.cancel()
    channel.close()
    wait_for(lambda: small.probe("/ready") == 200, seconds=120)  # Its memory is back under the bound.
    if not triton.is_running():
        small.wait_until_ready()
    assert len(small.speak(**SHORT).codes) == 4


def test_neither_text_nor_audio_is_logged(small):
    for inputs in [
        {},
        {"lang": "xyzzy"},
        {"ref_audio": b"xyzzy"},
        {"emo_voice": "xyzzy"},
        {"emo_text": "xyzzy"},
    ]:
        with suppress(InferenceServerException):
            small.speak(**SHORT | {"text": "Xyzzy costs $5 們."} | inputs)
    assert "xyzzy" not in small.log.read_text().lower()


# They are an inner model, an entry model and Triton. The supervisor treats every model's process alike.
@pytest.mark.parametrize("model", ["gpt_decoder", slow("tts_stream"), slow("tritonserver")])
def test_when_a_process_dies_requests_fail_and_the_server_comes_back(small, model):
    case, stream = load_cases("tiny-2.0")["stop_token"], small.stream(**LONG)
    with ThreadPoolExecutor() as pool:
        whole = pool.submit(small.speak, **LONG)
        next(stream)
        rest = pool.submit(list, stream)
        wait_for(lambda: small.metric("indextts_requests_pending") == 2)

        (
            small.model_process("tts").parent() if model == "tritonserver" else small.model_process(model)
        ).kill()

        assert all(isinstance(call.exception(30), InferenceServerException) for call in (whole, rest))
    wait_for(lambda: small.probe("/ready") == 503)
    assert small.probe("/live") == 200
    small.wait_until_ready()
    assert small.probe("/ready") == 200
    case.assert_matches(small.speak(**case.inputs))


@pytest.mark.slow
def test_sigterm_turns_new_work_away_and_a_long_stream_and_a_long_request_survive_it_whole(small):
    request = LONG | {"text": "Good morning. " * 12}
    expected = Speech.join(small.stream(**request))
    wait_for(small.is_idle)
    with ThreadPoolExecutor() as pool:
        whole = pool.submit(small.speak, **request)
        first = next(stream := small.stream(**request))
        wait_for(lambda: small.metric("indextts_requests_pending") == 2)
        small.process.terminate()

        wait_for(lambda: small.probe("/ready") == 503)
        with pytest.raises(InferenceServerException, match="UNAVAILABLE: the server is stopping"):
            small.speak(**SHORT)
        assert small.metric("indextts_requests_pending") == 2

        assert_same(Speech.join([first, *stream]), expected)
        assert whole.result().codes.tolist() == expected.codes.tolist()
    assert small.process.wait(30) == 0
