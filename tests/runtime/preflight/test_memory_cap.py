"""The check at first start keeps to the cap that serving has, and the plan starts from the free memory.

The networks are full-size, and the card is a double that holds no values. So only memory is judged here.
"""

from dataclasses import replace

import numpy as np
import pytest
import torch

from indextts_runtime.acoustic import flow_batching
from indextts_runtime.engines import self_check
from indextts_runtime.engines.self_check import ReferenceCase
from indextts_runtime.errors import SetupError
from indextts_runtime.preflight import model_check, served_shapes
from indextts_runtime.repository import memory_plan
from indextts_runtime.repository.memory_plan import CONTEXT, LEAST
from indextts_runtime.repository.parts import within_free_memory
from indextts_runtime.settings import MEBIBYTE
from testkit.doubles import full_size, libraries
from testkit.doubles.gpu_processes import CARDS, gpu_process, least_memory_mb

pytestmark = pytest.mark.heavy
MODELS = ["conditioning_encoders", "gpt_decoder", "s2mel", "bigvgan"]


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Runs the check on seeded examples in place of stored cases, and returns the double and the part."""

    def run(model, engine, card=8, **options):
        networks = full_size.write_repository(
            tmp_path, options.get("name", "full-2.5"), engine, *options.get("target", ())
        )

        def examples(path, spec):
            network = networks[path.stem]
            with torch._C.DisableTorchFunction():
                inputs = [{name: x.numpy() for name, x in network.graph.example(n).items()} for n in (1, 2)]
            if "prompt" in spec.inputs:  # The context is the halo and the target.
                halo = network.graph.network.estimator.halo
                inputs = [x | {"context": x["context"][:, :, -halo - x["mel"].shape[1] :]} for x in inputs]
            cases = []
            for each in inputs:
                sizes = {"pages": 9, "capacity": 64}
                state = {
                    name: [sizes.get(n, len(each["lengths"])) if isinstance(n, str) else n for n in shape]
                    for name, shape in spec.state.items()
                }
                outputs = network.footprint({name: x.shape for name, x in each.items()} | state).outputs
                zeros = {
                    name: np.zeros(x[1], np.float32) for name, x in zip(spec.outputs, outputs, strict=True)
                }
                case = ReferenceCase(each, zeros)
                cases.append(
                    case.with_batch(spec, min(case.batch, max(x[spec.batch_axis][2] for x in spec.limits)))
                )
            return cases

        for module in (self_check, model_check):
            monkeypatch.setattr(module, "load_reference_cases", examples)
        for module in (self_check, served_shapes):
            monkeypatch.setattr(module, "relative_error", lambda actual, expected: 0)
        with gpu_process(tmp_path, model, engine, card, **options) as (cuda, part):
            model_check.check_model(part, tmp_path / "status")
            return cuda, part.memory_plan

    return run


@pytest.mark.parametrize("engine", ["torch", "tensorrt"])
@pytest.mark.parametrize("model", MODELS)
def test_the_check_fits_the_models_share_of_a_small_card(check, monkeypatch, tmp_path, model, engine):
    monkeypatch.setattr(flow_batching, "PROMPT_BUCKETS", [256, 1344])
    monkeypatch.setattr(flow_batching, "FRAME_BUCKETS", [64, 640])
    cuda, plan = check(model, engine, device_memory_mb=least_memory_mb(tmp_path, engine, LEAST))
    allocator = cuda.allocators[0]
    assert plan.cache.positions == plan.cache.capacity
    assert allocator.refusals == 0 and allocator.limit < 3000 * MEBIBYTE


def test_every_shape_of_fastest_has_a_profile_and_fits(check, monkeypatch):
    monkeypatch.setattr(flow_batching, "FRAME_BUCKETS", [64, 640])
    cuda, _ = check("s2mel", "tensorrt", 12, target=("float16", "fastest"))
    assert cuda.allocators[0].refusals == 0


@pytest.mark.parametrize(("model", "card"), [("s2mel", 8), ("conditioning_encoders", 8), ("s2mel", 12)])
def test_so_does_that_of_version_2(check, monkeypatch, model, card):
    monkeypatch.setattr(flow_batching, "FRAME_BUCKETS", [640])
    assert check(model, "torch", card, name="full-2.0")[0].allocators[0].refusals == 0


def test_so_does_that_of_the_flow_encoder(check):
    cuda, _ = check("chatterbox_flow_encoder", "torch", name="flow_encoder", device_memory_mb=4450)
    assert cuda.allocators[0].refusals == 0


def test_a_model_that_outgrows_its_share_fails_at_the_first_start(check, monkeypatch, tmp_path):
    monkeypatch.setattr(memory_plan, "LEAST", replace(LEAST, bigvgan_mb=100))
    with pytest.raises(torch.OutOfMemoryError):
        check("bigvgan", "torch", device_memory_mb=least_memory_mb(tmp_path, "torch", LEAST))


@pytest.mark.parametrize(("card", "preset"), [(8, "exact"), (24, "fast")])
def test_the_plan_counts_every_execution_context_and_bounds_the_workspace(check, monkeypatch, card, preset):
    made, create = [], libraries.CudaEngine.create_execution_context

    def counting(engine, strategy):
        made.append(create(engine, strategy))
        return made[-1]

    monkeypatch.setattr(libraries.CudaEngine, "create_execution_context", counting)
    monkeypatch.setattr(model_check.FirstStartChecker, "fault", lambda *_: "")  # Only the stages make them.
    for model in ("gpt_decoder", "s2mel"):
        cuda, plan = check(model, "tensorrt", card, target=("float16", preset))
        assert cuda.plan_builder.workspace_bytes == plan.working_bytes[model]
    uncounted = CARDS[card] - 5 * CONTEXT - sum(plan.weight_bytes.values()) - sum(plan.working_bytes.values())
    counted = (
        uncounted + len(plan.cache.batch_sizes) * memory_plan.STEP_CONTEXTS * memory_plan.EXECUTION_CONTEXT
    )
    # The floor keeps this from passing on a check that skips the served shapes.
    assert 93 < len(made) <= counted // memory_plan.EXECUTION_CONTEXT


@pytest.mark.parametrize(
    ("taken", "setting", "budget"), [(0, 0, 7800), (300, 0, 7500), (300, 7450, 7450), (300, 7700, 7500)]
)
def test_the_plan_starts_from_what_a_desktop_leaves(tmp_path, taken, setting, budget):
    with gpu_process(tmp_path, "", "torch", 8, device_memory_mb=setting) as (cuda, part):
        cuda.taken_bytes = taken * MEBIBYTE + CONTEXT
        assert within_free_memory(tmp_path, part.settings).device_memory_mb == budget


def test_a_card_that_others_have_filled_is_refused_with_the_figures(tmp_path):
    with gpu_process(tmp_path, "", "torch", 8) as (cuda, part):
        cuda.taken_bytes = 2000 * MEBIBYTE + CONTEXT
        part = replace(part, settings=within_free_memory(tmp_path, part.settings))
        with pytest.raises(SetupError, match=r"may use 5800 of the card's 7800\. Close other programs"):
            assert part.memory_plan
