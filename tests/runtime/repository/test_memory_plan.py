"""The memory arithmetic of docs/operate/gpu.md, for IndexTTS-2.5 at full size in float16."""

from dataclasses import replace

import pytest

from indextts_runtime.errors import SetupError
from indextts_runtime.manifest.manifests import Manifest, OptionalManifest
from indextts_runtime.repository.memory_plan import CONTEXT, LARGE, LEAST, SMALL, plan_memory, position_bytes
from indextts_runtime.settings import MEBIBYTE, Settings
from testkit.doubles import full_size

SMALL_CARD = 7800 * MEBIBYTE  # What CUDA reports of a card of 8 GB.


@pytest.fixture
def manifest(tmp_path):
    full_size.write_repository(tmp_path, "full-2.5", "torch")
    return Manifest.load(tmp_path)


def weights_mb(manifest):
    weights = plan_memory(manifest, Settings(), 0).weight_bytes
    return {model: size / MEBIBYTE for model, size in weights.items()}


@pytest.mark.full_tensorrt
def test_the_weights_assumed_here_are_those_of_a_real_export(exported, tmp_path):
    real = Manifest.load(exported("full-2.5", "tensorrt", "float16"))
    full_size.write_repository(tmp_path, "full-2.5", "tensorrt")
    manifest = Manifest.load(tmp_path)
    assert weights_mb(real) == pytest.approx(weights_mb(manifest), abs=0.5)


@pytest.mark.parametrize(
    ("card", "setting", "slots"), [(SMALL_CARD, 0, 19), (10 * SMALL_CARD, 0, 64), (10 * SMALL_CARD, 6830, 9)]
)
def test_everything_together_keeps_to_the_bound(manifest, card, setting, slots):
    plan = plan_memory(manifest, Settings(device_memory_mb=setting), card)
    total = 5 * CONTEXT + sum(plan.weight_bytes.values()) + sum(plan.working_bytes.values())
    assert plan.cache.slots == slots
    assert 0 <= (setting * MEBIBYTE or card) - total < MEBIBYTE


def test_a_companion_shares_the_card_or_has_it_alone(manifest):
    graph = replace(manifest.graphs["flow_step"], models=["extra"], weight_bytes=300 * MEBIBYTE)
    target = "onnxruntime", "float16", "cuda", "exact"
    extra = OptionalManifest(
        "extra", "", "", manifest.source, *target, {"extra": graph}, {}, {}, sizes={}, workspace_mb=200
    )

    card = SMALL_CARD + 600 * MEBIBYTE
    plan = plan_memory(manifest, Settings(), card, [extra])
    assert plan == plan_memory(extra, Settings(), card, [manifest])
    total = 6 * CONTEXT + sum(plan.weight_bytes.values()) + sum(plan.working_bytes.values())
    assert plan.cache.slots == 10 and 0 <= card - total < MEBIBYTE
    assert plan_memory(extra, Settings(), SMALL_CARD).working_bytes == {"extra": 6700 * MEBIBYTE}
    with pytest.raises(SetupError, match="needs 1300 MB"):
        plan_memory(extra, Settings(device_memory_mb=1299), SMALL_CARD)


def test_large_batches_wait_for_a_large_cache_or_all_that_is_asked_for(manifest):
    def plan(megabytes, **settings):
        found = plan_memory(manifest, Settings(**settings), megabytes * MEBIBYTE)
        return found.workload, found.cache.slots

    assert [plan(7300), plan(9700), plan(11900)] == [(LEAST, 23), (SMALL, 64), (LARGE, 64)]
    assert plan(9700, max_sequences=2) == (LARGE, 2)


def test_a_position_counts_each_layer_s_own_precision(manifest):
    gpt = replace(manifest.graphs["gpt"], float32_state=["keys_3", "values_3"])
    mixed = replace(manifest, graphs=manifest.graphs | {"gpt": gpt})
    assert position_bytes(manifest) == 24 * 2 * 1280 * 2
    assert position_bytes(mixed) == (23 * 2 + 4) * 2 * 1280


def test_a_card_that_is_too_small_is_refused_with_the_figures(manifest):
    with pytest.raises(SetupError, match=r"needs \d{4} MB on the GPU, and may use 6000"):
        plan_memory(manifest, Settings(device_memory_mb=6000), SMALL_CARD)


def test_on_a_cpu_no_sequence_waits_for_memory_unless_more_are_asked_for(manifest):
    assert plan_memory(manifest, Settings(kv_cache_mb=1000), 0).cache.slots == 3
    assert plan_memory(manifest, Settings(kv_cache_mb=1000, max_sequences=20), 0).cache.slots == 20
    with pytest.raises(SetupError, match="--kv-cache-mb must be at least 285"):
        plan_memory(manifest, Settings(kv_cache_mb=284), 0)
