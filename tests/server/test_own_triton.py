"""An operator's own `tritonserver`, started by hand, with another model beside ours."""

import json
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from indextts_runtime.server.installation import install_into
from indextts_runtime.server.ports import Ports
from testkit.gateways import ENDLESS, QUICK
from testkit.servers import Server, Speech, wait_for
from tests.support.collector import Collector

INNER = ["text_frontend", "voice_encoder", "gpt_decoder", "talker", "s2mel", "bigvgan"]
OTHER_CONFIG = """backend: "python"
instance_group [{ kind: KIND_CPU }]
input [{ name: "x", data_type: TYPE_FP32, dims: [1] }]
output [{ name: "y", data_type: TYPE_FP32, dims: [1] }]
"""
OTHER_MODEL = """import triton_python_backend_utils as backend

class TritonPythonModel:
    def execute(self, requests):
        doubled = [2 * request.inputs()[0].as_numpy() for request in requests]
        return [backend.InferenceResponse([backend.Tensor("y", y)]) for y in doubled]
"""
WARM_UP = """model_warmup [{ name: "hello", batch_size: 1, inputs { key: "text", value {
  data_type: TYPE_STRING, dims: [1], input_data_file: "text" } } inputs { key: "max_mel_tokens", value {
  data_type: TYPE_INT32, dims: [1], input_data_file: "codes" } } }]
"""


class OwnTriton(Server):
    """Has the calls of `Server`, for a Triton that `serve` did not start."""

    def __init__(self, ports, process, log):
        self.grpc, self.http, self.metrics = map(ports.address, (ports.grpc, ports.http, ports.metrics))
        self.process, self.log, self._datatypes = process, log, {}

    def is_up(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(OSError):
            return self.fetch("GET", "/v2/health/live")[0] == 200

    def manage(self, action, model, **changes):
        """Loads or unloads a model, and returns Triton's error, if any. `changes` apply to its config."""
        parameters = {"config": json.dumps(self.config(model) | changes)} if changes else {}
        body = self.fetch("POST", f"/v2/repository/models/{model}/{action}", {"parameters": parameters})[1]
        return json.loads(body or "{}").get("error", "")

    def config(self, model):
        return json.loads(self.fetch("GET", f"/v2/models/{model}/config")[1])

    def loaded(self):
        index = json.loads(self.fetch("POST", "/v2/repository/index", {})[1])
        return {model["name"] for model in index if model.get("state") in ("READY", "UNLOADING")}


@pytest.fixture
def ours(exported, tmp_path):
    return shutil.copytree(exported("tiny-2.5"), tmp_path / "ours")


@pytest.fixture
def tritonserver(ours, tmp_path):
    (tmp_path / "theirs/doubler/1").mkdir(parents=True)
    (tmp_path / "theirs/doubler/config.pbtxt").write_text(OTHER_CONFIG)
    (tmp_path / "theirs/doubler/1/model.py").write_text(OTHER_MODEL)
    wheel = install_into(tmp_path / "triton", "")

    @contextmanager
    def start(*options):
        ports, log = Ports("127.0.0.1", 0, 0, 0, 0).claimed(), tmp_path / "triton.log"
        command = [wheel.executable, f"--backend-directory={wheel.backends}", "--model-control-mode=explicit"]
        command += [f"--model-repository={folder}" for folder in (tmp_path / "theirs", ours)]
        command += ["--backend-config=python,thread-pool-size=136"]
        for kind in ("http", "grpc", "metrics"):
            command += [f"--{kind}-address=127.0.0.1", f"--{kind}-port={getattr(ports, kind)}"]
        environment = os.environ | wheel.environment | {"OTEL_BSP_SCHEDULE_DELAY": "50", "no_proxy": "*"}
        with log.open("w") as file:
            process = subprocess.Popen(
                [*command, *options], env=environment, stdout=file, stderr=file, start_new_session=True
            )
        try:
            yield OwnTriton(ports, process, log)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(60)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

    return start


def add_warm_up(folder):
    (folder / "warmup").mkdir()
    (folder / "warmup/text").write_bytes(b"\3\0\0\0Hi.")
    (folder / "warmup/codes").write_bytes(np.int32(3).tobytes())
    with (folder / "config.pbtxt").open("a") as config:
        config.write(WARM_UP)


@pytest.mark.slow
def test_it_loads_speaks_reloads_speaks_and_unloads(tritonserver, ours):
    with tritonserver("--load-model=doubler") as triton:
        wait_for(triton.is_up)
        refusal = triton.manage("load", "tts")
        assert f"'tts' calls models that are not loaded. Load these first: {', '.join(INNER)}" in refusal
        for model in (*INNER, "tts_ensemble"):
            assert triton.manage("load", model) == ""
        first = triton.speak("Hello.", seed=1, **QUICK)

        add_warm_up(ours / "tts")  # Triton reloads only a model whose files have changed.
        replaced = triton.model_process("tts")
        assert triton.manage("load", "tts") == ""
        replaced.wait(30)
        again = Speech.read(triton.infer("tts_ensemble", {"text": "Hello.", "seed": 1, **QUICK}))
        np.testing.assert_array_equal(again.audio, first.audio)
        wait_for(lambda: triton.metric("indextts_requests_total", status="OK") == 2)  # One was the warm-up.

        for model in ("talker", "gpt_decoder"):
            refusal = triton.manage("load", model, instance_group=[{"count": 2, "kind": "KIND_CPU"}])
            assert f"'{model}' must have one instance" in refusal
        assert len(triton.speak("Hello.", **QUICK).audio)

        assert triton.manage("unload", "bigvgan") == ""
        with pytest.raises(InferenceServerException, match="UNAVAILABLE: the model 'bigvgan' is not loaded"):
            triton.speak("Hello.", **QUICK)
        for model in triton.loaded() - {"doubler"}:
            assert triton.manage("unload", model) == ""
        wait_for(lambda: triton.loaded() == {"doubler"})
        assert triton.infer("doubler", {"x": 2}).as_numpy("y").tolist() == [4]
    assert triton.process.returncode == 0


def test_what_cannot_work_at_the_start_is_refused_with_its_cause(tritonserver, ours):
    add_warm_up(ours / "tts_stream")
    with tritonserver("--load-model=tts", "--load-model", "tts_stream") as triton:
        assert triton.process.wait(120) != 0
    log = triton.log.read_text()
    assert "'tts' calls models that are not loaded. Add --load-model=text_frontend --load" in log
    assert "'tts_stream' cannot have a model_warmup while Triton starts" in log


@pytest.mark.slow
def test_every_model_reloads_and_a_running_request_outlasts_a_reload_of_tts(tritonserver, ours):
    with tritonserver("--load-model=*") as triton, ThreadPoolExecutor() as pool:
        wait_for(triton.is_up)
        first = triton.speak("Hello.", seed=1, **QUICK)
        for model in sorted(triton.loaded() - {"doubler"}):
            (ours / model / "1").touch()
            assert triton.manage("load", model) == ""
            np.testing.assert_array_equal(triton.speak("Hello.", seed=1, **QUICK).audio, first.audio)

        long = pool.submit(triton.speak, "Good morning. " * 4, max_mel_tokens=100, **ENDLESS)
        wait_for(lambda: triton.metric("indextts_requests_pending"))
        assert triton.manage("load", "tts", instance_group=[{"count": 2, "kind": "KIND_CPU"}]) == ""
        assert len(long.result(120).audio)
        for _ in range(3):
            np.testing.assert_array_equal(triton.speak("Hello.", seed=1, **QUICK).audio, first.audio)
    assert triton.process.returncode == 0


@pytest.mark.slow
def test_the_stages_join_tritons_own_trace(tritonserver):
    trace_id = "5b8aa5a2d2c872e8321cf37308d69df2"
    with Collector() as collector:
        settings = ["mode=opentelemetry", "level=TIMESTAMPS", f"opentelemetry,url={collector.url}/v1/traces"]
        with tritonserver("--load-model=*", *(f"--trace-config={each}" for each in settings)) as triton:
            wait_for(triton.is_up)
            inputs = triton.tensors("tts", {"text": "Hello.", **QUICK})
            with triton.client() as client:
                client.infer("tts", inputs, headers={"traceparent": f"00-{trace_id}-00f067aa0ba902b7-01"})
            names = {span.name for span in collector.trace(trace_id, "tts", "bigvgan")}
    assert names >= {"tts", "text_frontend", "voice_encoder", "talker", "s2mel", "bigvgan"}
