"""Requests share the decoder's steps, and none can tell."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import tritonclient.grpc

from testkit.gateways import cancels_its_work
from testkit.servers import wait_for
from tests.support.batching import SENTENCE, SEQUENCE_STEPS, STEPS, assert_same_alone_and_together


def test_eight_requests_at_once_equal_their_results_alone_and_share_steps(server):
    running = server("tiny-2.5")
    start = running.metric(STEPS), running.metric(SEQUENCE_STEPS)

    steps, sequence_steps = assert_same_alone_and_together(running)

    steps_alone = running.metric(STEPS) - start[0] - steps
    print(
        f"{sequence_steps:.0f} codes took {steps_alone:.0f} steps one request at a time, {steps:.0f} at once"
    )
    assert running.metric(SEQUENCE_STEPS) - start[1] == 2 * sequence_steps
    assert steps < steps_alone


def test_a_short_request_overtakes_a_long_one(server):
    running = server("tiny-2.5")
    request = {"text": SENTENCE * 100, "max_text_tokens_per_segment": 40, "diffusion_steps": 2}
    with cancels_its_work(running), running.client() as client:
        steps = running.metric(STEPS)
        long = client.async_infer("tts", running.tensors("tts", request), lambda result, error: None)
        wait_for(lambda: running.metric(STEPS) > steps)

        assert len(running.speak("Hello.", max_mel_tokens=4, diffusion_steps=2, seed=0).codes)

        long.cancel()  # It is counted as cancelled only if it was still running.


@pytest.mark.slow
def test_hundreds_of_requests_at_once_are_all_answered(server):
    """Threads that share a metric, and outputs that are not asked for, have each crashed Triton's backend."""
    running = server("tiny-2.0")
    request = {"text": "Hi.", "max_mel_tokens": 1, "duration_factor": 0.5, "seed": 3}  # Too short to render.
    inputs, only_codes = running.tensors("tts", request), [tritonclient.grpc.InferRequestedOutput("codes")]
    with running.client() as client, ThreadPoolExecutor(200) as pool:

        def codes(i):
            result = client.infer("tts", inputs, outputs=only_codes if i % 2 else None, client_timeout=60)
            return result.as_numpy("codes").tolist()

        assert list(pool.map(codes, range(1000))) == [running.speak(**request).codes.tolist()] * 1000
