"""The check at first start reaches every profile, passes a sound engine, and finds one that is wrong there.

The graphs run on the CPU, with real values. The device only claims a GPU's memory, and its workload is small.
"""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from indextts_runtime.acoustic import flow_batching
from indextts_runtime.engines.cuda_graphs import CudaGraphEngine
from indextts_runtime.engines.torch_program import TorchDevice
from indextts_runtime.errors import EngineError
from indextts_runtime.preflight import served_shapes
from indextts_runtime.preflight.model_check import check_model
from indextts_runtime.repository import memory_plan
from indextts_runtime.repository.parts import open_parts
from indextts_runtime.settings import Settings
from tests.support.stand_ins import BoundOnCpu, PlansOnCpu
from tests.support.tiers import slow

EXPORTS = {
    "torch": (("tiny-2.0", "torch"), lambda: TorchDevice("cpu", threads=1)),
    "fastest": (("pocket", "torch", "float16", "fastest"), lambda: TorchDevice("cpu", threads=1)),
    "tensorrt": (("tiny-2.5", "tensorrt", "float16"), PlansOnCpu),
    "onnxruntime": (("tiny-2.5",), BoundOnCpu),
    "companion": (("depformer_tiny",), BoundOnCpu),
}


@pytest.fixture
def check(exported, monkeypatch, tmp_path):
    small = replace(memory_plan.LARGE, vocoder_frames=256, flow_batch_frames=1700, flow_row_frames=400)

    def run(kind, model, slots=4):
        export, make_device = EXPORTS[kind]
        root = exported(*export)  # Other tests share it, so it is made before anything is patched.
        monkeypatch.setattr(memory_plan, "LARGE", small)
        monkeypatch.setattr(flow_batching, "PROMPT_BUCKETS", [128])
        monkeypatch.setattr(flow_batching, "FRAME_BUCKETS", [64])
        (part,) = open_parts(root, Settings(max_sequences=slots), model)
        vars(part)["device"] = device = make_device()
        device.is_gpu, device.gpu_bytes = True, 80 << 30
        if model == "s2mel":  # The other graphs' longest inputs would take a CPU long.
            monkeypatch.setattr(served_shapes, "_length_probes", lambda *_: [])
        monkeypatch.setattr(
            "torch.cuda.current_stream", lambda place: SimpleNamespace(synchronize=lambda: None)
        )
        check_model(part, tmp_path / "status")
        return part

    return run


@pytest.fixture
def spoil(monkeypatch):
    """Has an engine scale an output by 1.1, in the runs whose inputs a test picks."""

    def plant(output, is_wrong):
        run = CudaGraphEngine.run

        def spoilt(engine, inputs, replay=False):
            outputs = run(engine, inputs, replay)
            if output in outputs and is_wrong({name: np.shape(x) for name, x in inputs.items()}):
                return {name: 1.1 * x for name, x in outputs.items()}
            return outputs

        monkeypatch.setattr(CudaGraphEngine, "run", spoilt)

    return plant


@pytest.mark.parametrize(
    ("kind", "model"),
    [
        ("torch", "gpt_decoder"),
        ("torch", "s2mel"),
        slow("torch", "bigvgan"),
        slow("torch", "conditioning_encoders"),
        slow("tensorrt", "gpt_decoder"),
        slow("tensorrt", "s2mel"),
        slow("tensorrt", "bigvgan"),
        slow("fastest", "gpt_decoder"),
        slow("fastest", "s2mel"),
        ("onnxruntime", "s2mel"),
        ("companion", "personaplex_depformer"),
    ],
)
def test_a_sound_engine_passes_with_an_answer_compared_in_every_profile(check, monkeypatch, kind, model):
    compared, error = set(), served_shapes._error

    def note(part, spec, engine, probe, replay):
        if probe.expected:
            compared.add((spec.path, spec.profile_for({name: x.shape for name, x in probe.inputs.items()})))
        return error(part, spec, engine, probe, replay)

    monkeypatch.setattr(served_shapes, "_error", note)
    part = check(kind, model)
    for graph in {"s2mel": ["flow_step"], "bigvgan": ["bigvgan"]}.get(model, []):
        spec = part.spec(graph)
        assert {profile for path, profile in compared if path == spec.path} == {0, 1, 2}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "output", "is_wrong", "shape"),
    [
        ("s2mel", "velocity", lambda x: x["mel"][0] == 1 and x["mel"][1] > 1, "requests 1"),
        ("s2mel", "velocity", lambda x: x["mel"][0] >= 4, "requests 8"),
        ("s2mel", "velocity", lambda x: x["context"][2] > 300, "total_frames 400"),
        ("bigvgan", "audio", lambda x: x["mel"][0] == 5, "requests 5"),
        ("gpt_decoder", "logits", lambda x: x["rows"][0] == 4, "a prefill of 4"),
        ("gpt_decoder", "logits", lambda x: x["rows"][1] == 1 and x["span"][0] > 500, "the longest prompt"),
        (
            "gpt_decoder",
            "logits",
            lambda x: x["rows"][:2] == (2, 1) and x["span"][0] == 512,
            "a step of 2 by 512",
        ),
    ],
    ids=["lone", "large batch", "long", "vocoder batch", "four sequences", "long sequence", "long span"],
)
def test_an_engine_that_is_wrong_only_at_some_served_shapes_fails(
    check, spoil, model, output, is_wrong, shape
):
    spoil(output, is_wrong)
    with pytest.raises(EngineError, match=f"gives wrong results .* with .*{shape}"):
        check("tensorrt", model)


@pytest.mark.slow
def test_a_batched_prefill_that_fills_the_cache_wrongly_fails(check, monkeypatch):
    run = CudaGraphEngine.run

    def spoilt(engine, inputs, replay=False):
        if "span" in inputs and min(inputs["rows"].shape[:2]) > 1:
            inputs = inputs | {"rows": -inputs["rows"]}
        return run(engine, inputs, replay)

    monkeypatch.setattr(CudaGraphEngine, "run", spoilt)
    with pytest.raises(EngineError, match="with a prefill of 2 by"):
        check("tensorrt", "gpt_decoder")


def test_the_check_of_a_server_with_one_slot_uses_one(check, exported, monkeypatch):
    exported(*EXPORTS["torch"][0])  # If it is made now, its own checks must not be counted.
    slots, with_state = [], CudaGraphEngine.with_state

    def note(engine, state):
        slots.append(len(state["page_table"]))
        return with_state(engine, state)

    monkeypatch.setattr(CudaGraphEngine, "with_state", note)
    check("torch", "gpt_decoder", slots=1)
    assert set(slots) == {1}
