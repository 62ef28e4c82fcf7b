"""A process that dies, hangs or pauses is noticed, and every caller is answered."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil
import pytest
from tritonclient.utils import InferenceServerException

from indextts_client import Client
from testkit.gateways import ENDLESS, LONG_TEXT, QUICK, http_client
from testkit.servers import Server, wait_for
from tests.support.tiers import slow

# The vocoder waits for ever on a mel of this many frames, as it would for a GPU that has locked up.
HANGING_VOCODER = """
import threading
from indextts_runtime.acoustic.vocoder import Vocoder
step = Vocoder.step
Vocoder.step = lambda self, batch: threading.Event().wait() if len(batch[0].mel) == 777 else step(self, batch)
"""
BROKEN_FRONT_END = """
from indextts_runtime.text.frontend import TextFrontend
prepare = TextFrontend.prepare
TextFrontend.prepare = lambda self, text, *rest: {}[text] if text == "Xyzzy." else prepare(self, text, *rest)
"""
# After a mel of 555 frames, every step fails until the process ends. With 556, CUDA is seen to be the cause.
# torch is a double here, which behaves as it does after an illegal address.
BREAKING_VOCODER = """
import sys, types
hanging, lost = Vocoder.step, []
def fail(*arguments):
    raise RuntimeError("CUDA error: an illegal memory access was encountered")
def breaking(self, batch):
    if len(batch[0].mel) == 556:
        used = dict.fromkeys(["is_initialized", "device_count", "memory_reserved"], lambda *card: 1)
        sys.modules["torch"] = types.SimpleNamespace(cuda=types.SimpleNamespace(**used, synchronize=fail))
    lost.extend([True] * (len(batch[0].mel) in (555, 556)))
    return fail() if lost else hanging(self, batch)
Vocoder.step = breaking
"""


@pytest.fixture(scope="module")
def served(exported, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    root = shutil.copytree(exported("tiny-2.5"), folder / "repository")
    for model, code in {
        "bigvgan": HANGING_VOCODER + BREAKING_VOCODER,
        "text_frontend": BROKEN_FRONT_END,
    }.items():
        with (root / model / "1/model.py").open("a") as file:
            file.write(code)
    options = ["--gateway", "--gateway-port=0", "--stall-seconds=5"]
    with (
        (folder / "log").open("w") as log,
        Server(root, *options, stderr=log) as running,
        http_client(running.gateway) as running.web,
    ):
        running.log = folder / "log"
        yield running


def speak(served, text="Hello."):
    return served.web.post("/v1/audio/speech", json={"input": text, "extra_params": QUICK})


def assert_comes_back(served, logged):
    wait_for(lambda: served.probe("/ready") == 503)
    wait_for(lambda: served.probe("/ready") == 200)
    assert logged in served.log.read_text().splitlines()[-1]
    assert speak(served).status_code == 200


def test_an_unexpected_error_shows_no_python_and_restarts_nothing(served):
    model, spoken = served.model_process("tts"), served.calls("bigvgan")
    answer = speak(served, "Xyzzy.")
    assert (answer.status_code, answer.json()["error"]["message"]) == (
        500,
        "the server failed; its log has the cause",
    )
    wait_for(lambda: "KeyError" in served.log.read_text())
    assert "Xyzzy" not in served.log.read_text().replace('"Xyzzy."', "")
    wait_for(lambda: served.calls("bigvgan") > spoken and served.is_idle())  # The supervisor has tried it.
    assert speak(served).status_code == 200 and model.is_running()


@pytest.mark.parametrize(
    ("frames", "logged"),
    [
        (556, "the process of model 'bigvgan' has ended"),
        slow(555, "the server fails a request that it once served"),
    ],
    ids=["fatal CUDA error", "any other cause"],
)
def test_a_model_that_would_fail_every_request_is_started_again(served, frames, logged):
    with pytest.raises(InferenceServerException):
        served.infer("bigvgan", {"mel": [[0.0] * 80] * frames})
    assert_comes_back(served, logged)


@pytest.mark.parametrize(
    ("harm", "logged"), [("kill", "ended with status -9"), slow("suspend", "has not answered")]
)
def test_a_gateway_that_dies_or_freezes_is_started_again_on_its_port(served, harm, logged):
    triton = served.model_process("tts").parent()
    getattr(served.gateway_process(), harm)()
    assert_comes_back(served, f"error: the gateway {logged}")
    assert triton.is_running()


def test_a_model_that_hangs_is_noticed_and_its_caller_answered(served):
    with ThreadPoolExecutor() as pool:
        call = pool.submit(served.infer, "bigvgan", {"mel": [[0.0] * 80] * 777})
        assert_comes_back(served, "error: model 'bigvgan' has made no progress")
        assert isinstance(call.exception(30), InferenceServerException)


@pytest.mark.slow
def test_a_frozen_triton_or_idle_model_is_noticed(served):
    served.model_process("voices").suspend()
    assert_comes_back(served, "error: model 'voices' has made no progress")
    served.model_process("tts").parent().suspend()
    assert_comes_back(served, "starting the server again")  # A model that waits for Triton may be named.


@pytest.mark.slow
@pytest.mark.parametrize("model", ["tts_stream", "talker", "gpt_decoder"])
def test_after_a_pause_of_a_busy_model_a_client_that_retries_gets_the_right_audio(served, model):
    """Triton allows a model one second to answer, and no option changes that."""
    request = {
        "text": "Good morning. " * 6,
        "max_text_tokens_per_segment": 12,
        "seed": 1,
        "max_mel_tokens": 6,
        "diffusion_steps": 1,
    }
    with Client(served.grpc, retries=12) as client, ThreadPoolExecutor() as pool:
        expected = client.speak(**request)
        calls = [pool.submit(client.speak, **request) for _ in range(3)]
        wait_for(lambda: served.metric("indextts_requests_pending"))
        (process := served.model_process(model)).suspend()
        time.sleep(2)
        with suppress(psutil.NoSuchProcess):
            process.resume()
        for call in calls:
            assert call.result(120).codes.tolist() == expected.codes.tolist()
    wait_for(lambda: served.probe("/ready") == 200)


def test_the_gateway_is_unhealthy_while_its_server_drains(served):
    assert served.web.get("/health").status_code == 200
    with closing(served.stream(LONG_TEXT, **ENDLESS)) as stream:
        next(stream)
        served.process.terminate()
        wait_for(lambda: served.probe("/ready") == 503)
        wait_for(lambda: served.web.get("/health").status_code == 503, seconds=2)
        assert served.metric("indextts_requests_pending") == 1
    assert served.process.wait(30) == 0
