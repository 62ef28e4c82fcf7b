"""TensorRT without a GPU: TensorRT-RTX builds the graphs, and ONNX Runtime computes them."""

import shutil
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import pytest
import tensorrt_rtx_bindings as trt
import torch

from indextts_export.graphs.target import Target
from indextts_export.networks.bigvgan import AntiAliasedSnake
from indextts_export.passes.lowering import ElementwiseSnake, RankInRounds
from indextts_runtime.engines.kv_cache import open_cache
from indextts_runtime.engines.tensorrt_plan import PlanBuilder
from indextts_runtime.errors import SetupError
from indextts_runtime.manifest.discovery import load_manifests
from indextts_runtime.manifest.manifests import Manifest
from indextts_runtime.manifest.specs import updated
from indextts_runtime.repository.cache_plan import CachePlan
from indextts_runtime.repository.memory_plan import SMALL, MemoryPlan, plan_memory
from indextts_runtime.repository.profiles import served_spec
from indextts_runtime.settings import MEBIBYTE, Settings
from indextts_runtime.talker.decoder import Decoder
from testkit import exports
from testkit.conformance.companions import Direct, assert_matches, forced
from testkit.conformance.kit import FULL, load_cases, recordings
from testkit.conformance.stages import Stages
from testkit.doubles.built_plans import TARGET, build
from tests.support.decoding import finish, prompt
from tests.support.single_graphs import graphs_of, with_few_layers, with_specs, write_graphs
from tests.support.small_graphs import full_graph, talker_graph, write
from tests.support.stand_ins import BoundOnCpu, PlansOnCpu, on_device
from tests.support.tiers import slow

pytestmark = pytest.mark.heavy
HALF = "tensorrt", "float16"
BUILDS = [
    *(slow(name, "float16") for name in ["tiny-2.5", "flow_encoder", "depformer_tiny"]),
    *(
        pytest.param(*build, marks=pytest.mark.full_tensorrt)
        for build in product([*FULL, "depformer_full"], ["float16", "float32"])
    ),
]
# Without a GPU it logs an error for each timing cache that it is offered. A failed build still raises.
LOGGER = trt.Logger(trt.Logger.INTERNAL_ERROR)


@pytest.fixture(scope="module")
def built():
    return set()


def assert_reads_the_cache_in_place(result, layers):
    """In a step, the kernel that attends takes the cache itself, and no kernel takes a slice of it."""
    reads = [
        {name for name in kernel.inputs if name.startswith(("keys_", "values_"))}
        for kernel in result.named("_mha", 0)
    ]
    assert [len(names) for names in reads] == [2] * layers
    assert not [kernel.name for kernel in result.named("Slic", 0) if set(kernel.inputs) & set().union(*reads)]
    assert max(result.scratch) < 150 * MEBIBYTE


def build_small(graph, precision, root):
    spec = write(graph, Target("tensorrt", precision, "cuda"), root)
    return build(root / spec.path, spec)


@pytest.mark.parametrize(
    ("precision", "masked", "queries"),
    [
        pytest.param("float16", True, (1, 430, 2048), id="flow"),
        pytest.param("bfloat16", True, (1, 430, 2048), id="flow-bfloat16"),
        pytest.param("float16", False, (32, 32, 32), id="speaker-perceiver"),
        pytest.param("float16", False, (1, 1, 1), id="emotion-perceiver"),
    ],
)
def test_full_attention_is_fused_and_accumulates_in_float32(tmp_path, precision, masked, queries):
    result = build_small(full_graph(precision, 8, 64, masked, queries), precision, tmp_path)
    assert len(result.named("_mha")) == 1
    assert result.attention_accumulators() == {"float"}


def test_a_padding_mask_takes_no_row_for_each_query(tmp_path):
    graph = full_graph("float16", 8, 64)
    batch, queries, keys = (graph.limits()[0][axis][2] for axis in ("batch", "queries", "keys"))
    in_and_out = 2 * (queries + keys) * 8 * 64  # Elements, which the kernel needs in its own layout.
    scratch = build_small(graph, "float16", tmp_path).scratch[0]
    assert scratch < 2 * batch * (in_and_out + queries * keys / 2)


@pytest.fixture(scope="module", params=["float16", slow("bfloat16"), slow("float32")])
def talker_plan(request, tmp_path_factory):
    return build_small(talker_graph(request.param), request.param, tmp_path_factory.mktemp("talker"))


def test_the_talker_accumulates_in_float32(talker_plan):
    assert talker_plan.attention_accumulators() == {"float"}


def test_a_step_of_the_talker_does_not_copy_the_cache(talker_plan):
    assert_reads_the_cache_in_place(talker_plan, layers=2)


@pytest.mark.parametrize(("name", "precision"), BUILDS)
def test_tensorrt_builds_every_graph(exported, built, tmp_path, name, precision):
    root = exported(name, "tensorrt", precision)
    manifest = load_manifests(root)[0]
    for graph, spec in manifest.graphs.items():
        if graph == "bigvgan" and name not in FULL:  # It takes minutes, so the next test builds fewer layers.
            continue
        # These get the profiles of a card of 24 GB. The decoder's scratch is judged, and depends on them.
        if isinstance(manifest, Manifest) and (precision == "float16" or graph == "gpt"):
            spec = served_spec(graph, spec, plan_memory(manifest, Settings(), 24_000 * MEBIBYTE))
        # The versions share BigVGAN and w2v-BERT, and the depformer's steps differ only in their weights.
        nodes = onnx.load(root / spec.path, load_external_data=False).graph
        identity = str([*nodes.node, *(weight.dims for weight in nodes.initializer), spec.limits])
        if identity in built:
            continue
        folder = (tmp_path / spec.path).parent
        folder.mkdir(parents=True)
        for file in (root / spec.path).parent.glob(f"{graph}.onnx*"):
            shutil.copy(file, folder)
        result = build(tmp_path / spec.path, spec)
        scratch = ", ".join(f"{size / MEBIBYTE:.0f}" for size in result.scratch)
        print(f"{graph}: {len(result.plan) / 1e6:.1f} MB, and scratch of {scratch} MiB")
        assert len(result.plan) > spec.weight_bytes / 2
        operators = {node.op_type for node in nodes.node}
        if spec.precision != "float32" and operators & {"Attention", "Softmax"}:
            assert result.attention_accumulators() == {"float"}, graph
            assert result.named("_mha") or "Attention" not in operators, graph
        if graph == "gpt" and name in FULL:  # The tiny heads are of a size that has no fused kernel.
            assert_reads_the_cache_in_place(result, layers=len(spec.state) // 2)
        built.add(identity)
        shutil.rmtree(folder)


@pytest.mark.slow
def test_tensorrt_builds_a_short_vocoder_with_the_profiles_of_a_small_card(tmp_path):
    target = exports.target_of(*HALF)
    graph = with_few_layers(graphs_of("tiny-2.5", target)["bigvgan"])
    spec = write_graphs([graph], target, tmp_path)["bigvgan"]
    result = build(Path(spec.path), served_spec("bigvgan", spec, MemoryPlan(CachePlan(), {}, {}, SMALL)))
    assert len(result.scratch) == 3 and len(result.plan) > spec.weight_bytes / 2


@pytest.mark.slow
def test_the_graphs_that_version_2_has_of_its_own_are_built_in_float32_and_match_the_recording(
    repository, tmp_path
):
    target = exports.target_of("tensorrt")
    own = ["speaker_latents", "quantizer", "code_decoder", "prompt_embedder", "gpt"]
    specs = write_graphs([*map(graphs_of("tiny-2.0", target).get, own)], target, tmp_path)
    for spec in specs.values():
        assert len(build(Path(spec.path), spec).plan) > spec.weight_bytes / 2
    stages = Stages(with_specs(repository("tiny-2.0"), specs))
    assert stages.faults(load_cases("tiny-2.0")["two_segments"], alone=False)[1] == {}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["flow_encoder", "depformer_tiny"])
def test_the_companions_graphs_match_their_recordings_in_the_engines_own_code(exported, name):
    cases = [case for case in recordings(name).values() if len(case.get("tokens", [])) < 100]
    model = Direct(exported(name, *HALF), PlansOnCpu())
    for outputs, case in zip(model.run([*map(forced, cases)]), cases, strict=True):
        print(f"{assert_matches(outputs, case, 'float16'):.1e}")


@pytest.mark.parametrize(
    ("device", "export"), [(BoundOnCpu, ["tiny-2.0"]), slow(PlansOnCpu, ["tiny-2.5", *HALF])]
)
def test_the_gpu_engines_drive_their_libraries_correctly_and_match_the_recording(exported, device, export):
    stages, cases = Stages(on_device(exported(*export), device())), load_cases(export[0])
    for name in ("two_segments", "stop_token", "emotion_audio"):
        assert stages.faults(cases[name], alone="float16" in export)[1] == {}


@pytest.mark.slow
def test_a_cache_of_fixed_slots_goes_in_and_comes_out_in_the_same_memory(exported):
    root = exported("depformer_tiny", *HALF)
    spec = load_manifests(root)[0].graphs["depformer_step_0"]

    # TensorRT makes each write a KVCacheUpdate layer, whose output is by definition its input's memory.
    builder = trt.Builder(LOGGER)
    network, _parser = PlanBuilder(trt, LOGGER, TARGET).parse(builder, root / spec.path)
    layers = [network.get_layer(i) for i in range(network.num_layers)]
    updates = [layer for layer in layers if layer.type == trt.LayerType.KV_CACHE_UPDATE]
    pairs = {(layer.get_input(0), layer.get_output(0)) for layer in updates}
    assert {(a.name, b.name) for a, b in pairs} == {(name, updated(name)) for name in spec.state}
    assert pairs and all(a.is_network_input and b.is_network_output for a, b in pairs)


@pytest.mark.slow
def test_the_talker_s_new_keys_and_values_reach_their_slots(exported):
    repository = on_device(exported("tiny-2.5", *HALF), PlansOnCpu())
    cache = open_cache(repository.device, repository.manifest.graphs["gpt"], 3, 256)
    step = {
        "rows": np.ones((2, 1, 72), np.float32),
        "lengths": np.int32([4, 9]),
        "span": np.arange(256, dtype=np.int32),
    }
    cache.bind(repository.load("gpt"), 1, 2).run(step, replay=True)
    for buffer in cache.view(0, 3).values():
        assert buffer.any(dim=(1, 3)).nonzero().tolist() == [[1, 3], [2, 8]]
        assert buffer[0].nbytes % 256 == 0


@pytest.mark.slow
def test_sequences_and_beams_in_slots_that_change_their_size_match_their_results_alone(exported):
    repository = on_device(exported("tiny-2.5", *HALF), PlansOnCpu())
    prompts = [
        prompt(n, 9 + 40 * n, num_beams=1 + (n == 1), max_mel_tokens=20 + n, temperature=0) for n in range(4)
    ]
    prompts = [replace(each, speaker_latents=each.speaker_latents[:1]) for each in prompts]
    roomy = Decoder(repository)
    repository = on_device(repository.root, PlansOnCpu(), kv_cache_mb=3, max_sequences=8)
    decoder = Decoder(repository)
    assert decoder.cache.longest(5) < decoder.cache.longest(2)
    progress = [decoder.prefill(number, each).progress for number, each in enumerate(prompts)]
    for number, each in enumerate(prompts):
        expected = finish(roomy, number, roomy.prefill(number, each).progress)[0]
        np.testing.assert_array_equal(finish(decoder, number, progress[number])[0], expected)


def test_a_graph_that_would_copy_the_cache_is_refused(exported):
    """ONNX Runtime's own export writes the cache with an operator that TensorRT does not alias."""
    with pytest.raises(SetupError, match="TensorRT would copy 'keys_0' at each step"):
        on_device(exported("tiny-2.5"), PlansOnCpu()).load("gpt")


@pytest.mark.slow
def test_half_precision_is_kept_from_all_that_could_overflow(exported):
    root = exported("tiny-2.5", "tensorrt", "float16")
    narrow = set()
    for spec in Manifest.load(root).graphs.values():
        graph = onnx.shape_inference.infer_shapes(onnx.load(root / spec.path)).graph
        halves = {
            v.name
            for v in [*graph.value_info, *graph.output]
            if v.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
        }
        narrow |= {node.op_type for node in graph.node if halves & set(node.output)}
        assert not halves & set(spec.outputs)
    assert {"MatMul", "Conv"} <= narrow
    assert not narrow & {
        "Attention",
        "LayerNormalization",
        "RMSNormalization",
        "GroupNormalization",
        "Softmax",
        "Sin",
        "Pow",
        "Exp",
    }


def test_a_plan_is_rebuilt_when_it_does_not_fit(tmp_path, capsys):
    graph, root = graphs_of("tiny-2.5")["code_embedder"], tmp_path
    spec = write_graphs([graph], exports.target_of(*HALF), root)[graph.name]

    def builds(target):
        assert PlanBuilder(trt, LOGGER, target).plan(root / spec.path, spec)
        return "Building code_embedder" in capsys.readouterr().out

    assert [builds("Card A, TensorRT 1"), builds("Card A, TensorRT 1")] == [True, False]
    assert [builds("Card B, TensorRT 1"), builds("Card A, TensorRT 1")] == [True, False]
    assert builds("Card A, TensorRT 2")
    plan = root / "gpt_decoder/1/code_embedder.card-a.plan"
    plan.write_bytes(plan.read_bytes()[:-9])
    assert builds("Card A, TensorRT 2")
    assert (root / "timing.card-a.cache").exists()

    (root / "tensorrt.lock").unlink(missing_ok=True)
    (root / "tensorrt.lock").mkdir()  # Stands for a read-only repository, which would not stop root.
    with pytest.raises(SetupError, match=r"no plan for Card C.*writable"):
        builds("Card C, TensorRT 1")


@pytest.mark.parametrize("samples", [1, 2, 7, 40])
def test_the_elementwise_snake_equals_the_plain_one(samples):
    torch.manual_seed(samples)
    snake, x = AntiAliasedSnake(3, log_scale=True).requires_grad_(False), torch.randn(2, 3, samples)
    for weight in snake.parameters():
        weight.normal_(std=0.4)
    torch.testing.assert_close(ElementwiseSnake(snake)(x), snake(x))


def test_ranking_in_rounds_sorts_the_whole_vocabulary():
    scores = torch.randn(3, 8194, generator=torch.Generator().manual_seed(0))
    values, indices = RankInRounds()(scores)
    torch.testing.assert_close(values, scores.sort(descending=True).values, rtol=0, atol=0)
    torch.testing.assert_close(scores.gather(1, indices), values, rtol=0, atol=0)
