"""The memory arithmetic of docs/gpu.md, for IndexTTS-2.5 at full size in float16."""

from dataclasses import replace

import pytest

from indextts_runtime.errors import SetupError
from indextts_runtime.manifest import CompanionManifest, Manifest
from indextts_runtime.memory_plan import CONTEXT, plan_memory
from indextts_runtime.settings import MEBIBYTE, Settings

WEIGHTS_MB = {"conditioning_encoders": 1143, "gpt_decoder": 1095, "s2mel": 245, "bigvgan": 217}
SMALL_CARD = 7800 * MEBIBYTE  # What CUDA reports of a card of 8 GB.


@pytest.fixture
def manifest(repository):
    tiny = repository("tiny-2.5").manifest
    graphs = {
        model: replace(tiny.graphs["gpt"], models=[model], weight_bytes=size * MEBIBYTE)
        for model, size in WEIGHTS_MB.items()
    }
    return replace(
        tiny, precision="float16", graphs=graphs, talker=replace(tiny.talker, width=1280, layers=24)
    )


@pytest.mark.full_tensorrt
def test_the_weights_assumed_here_are_those_of_a_real_export(exported):
    manifest = Manifest.load(exported("full-2.5", "tensorrt", "float16"))
    weights = plan_memory(manifest, Settings(), SMALL_CARD).weights
    assert {model: round(size / MEBIBYTE) for model, size in weights.items()} == WEIGHTS_MB


@pytest.mark.parametrize(
    ("card", "setting", "slots"), [(SMALL_CARD, 0, 3), (10 * SMALL_CARD, 0, 17), (10 * SMALL_CARD, 7200, 1)]
)
def test_everything_together_keeps_to_the_bound(manifest, card, setting, slots):
    plan = plan_memory(manifest, Settings(device_memory_mb=setting), card)
    total = 5 * CONTEXT + sum(plan.weights.values()) + sum(plan.others.values())
    assert plan.slots == slots
    assert 0 <= (setting * MEBIBYTE or card) - total < MEBIBYTE


def test_a_companion_shares_the_card_or_has_it_alone(manifest):
    graph = replace(manifest.graphs["s2mel"], models=["extra"], weight_bytes=300 * MEBIBYTE)
    target = "torch", "float16", "cuda", "exact"
    extra = CompanionManifest("extra", "", *target, {"extra": graph}, {}, sizes={}, workspace_mb=200)

    plan = plan_memory(manifest, Settings(), SMALL_CARD + 300 * MEBIBYTE, [extra])
    assert plan == plan_memory(extra, Settings(), SMALL_CARD + 300 * MEBIBYTE, [manifest])
    total = 6 * CONTEXT + sum(plan.weights.values()) + sum(plan.others.values())
    assert plan.slots == 1 and 0 <= SMALL_CARD + 300 * MEBIBYTE - total < MEBIBYTE
    assert plan_memory(extra, Settings(), SMALL_CARD).others == {"extra": 6700 * MEBIBYTE}
    with pytest.raises(SetupError, match="needs 1300 MB"):
        plan_memory(extra, Settings(device_memory_mb=1299), SMALL_CARD)


def test_a_card_that_is_too_small_is_refused_with_the_figures(manifest):
    with pytest.raises(SetupError, match=r"needs \d{4} MB on the GPU, and may use 6000"):
        plan_memory(manifest, Settings(device_memory_mb=6000), SMALL_CARD)


def test_on_a_cpu_the_cache_setting_alone_sets_the_slots(manifest):
    assert plan_memory(manifest, Settings(kv_cache_mb=1000), 0).slots == 3
    with pytest.raises(SetupError, match="--kv-cache-mb must be at least 285"):
        plan_memory(manifest, Settings(kv_cache_mb=284), 0)
