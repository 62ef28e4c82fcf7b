"""`tts_ensemble` gives what `tts` gives, and Triton's statistics of it are true."""

import time

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from testkit.conformance.kit import clip
from testkit.servers import Speech

REQUEST = {"text": "Hello there.", "max_mel_tokens": 12, "diffusion_steps": 2, "seed": 1}


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_it_speaks_as_tts_does(server, protocol):
    running, request = server("tiny-2.5"), REQUEST | {"ref_audio": clip("voice_a")}
    speech = Speech.read(running.infer("tts_ensemble", request, protocol))
    np.testing.assert_array_equal(speech.audio, running.speak(**request).audio)


def test_triton_counts_only_its_successes_and_times_them_to_their_answers(server):
    running = server("tiny-2.5")

    def successes():
        with running.client() as client:
            return client.get_inference_statistics("tts_ensemble").model_stats[0].inference_stats.success

    before, began = successes(), time.monotonic()
    answers = [Speech.read(running.infer("tts_ensemble", REQUEST)) for _ in range(3)]
    waited = time.monotonic() - began
    for _ in range(4):
        with pytest.raises(InferenceServerException, match="INVALID_ARGUMENT: temperature must"):
            running.infer("tts_ensemble", REQUEST | {"temperature": -1})

    after = successes()
    in_stages = sum(answer.details["timings"][stage] for answer in answers for stage in ("talker", "s2mel"))
    assert after.count - before.count == 3
    assert in_stages < (after.ns - before.ns) / 1e9 < waited
