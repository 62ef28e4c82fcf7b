"""Checkpoints with what trained networks have: each exports by itself, and is served rightly."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch
from torch.overrides import TorchFunctionMode

from indextts_export.checkpoint import locate
from indextts_export.checkpoint.reader import Checkpoint
from indextts_export.checkpoint.tensor_file import TensorFile
from indextts_export.checks.devices import cpu_device
from indextts_export.checks.network_device import NetworkDevice
from indextts_export.checks.reference import in_float64, run
from indextts_export.checks.tolerances import TOLERANCES
from indextts_export.graphs.indextts import load_graphs
from indextts_runtime.manifest.manifests import Manifest
from indextts_runtime.repository.parts import Repository
from indextts_runtime.settings import Settings
from testkit import exports, hostile
from testkit.conformance.companions import Direct, forced
from testkit.conformance.kit import error, load_cases, recordings
from testkit.conformance.stages import Run, Stages
from testkit.servers import Server
from tests.support.batching import EIGHT, SEQUENCE_STEPS, STEPS

# Float32 rounds a score of 1e6 by 0.06, so there two sound runs differ. A mask that leaks gives 0.05 or more.
BATCH_LIMITS = {"reported-scores": 1e-3, "sharp-scores": 5e-3, "offset-scores": 5e-3}


class Scores(TorchFunctionMode):
    """Notes the extreme scores, in the fused attention and in the kinds that are written out."""

    def __init__(self):
        super().__init__()
        self.best, self.worst = [], []

    def __torch_function__(self, function, types, arguments=(), options=None):
        scores = None
        if function is torch.nn.functional.scaled_dot_product_attention:
            scores = arguments[0] @ arguments[1].mT / arguments[0].shape[-1] ** 0.5
        elif function is torch.Tensor.softmax:
            scores = arguments[0]
        if scores is not None:
            self.best.append(float(scores.max()))
            self.worst.append(float(scores[scores > -1e30].min()))
        return function(*arguments, **options or {})


def graphs_of(name):
    directory = exports.checkpoint(name)
    if name in hostile.HOSTILE:
        return load_graphs(Checkpoint(locate.from_directory(directory)))[0]
    recipe, options = exports.COMPANIONS[exports.base_of(name)]
    return recipe.load(TensorFile(recipe.locate(directory), only=recipe.prefixes), **options)[0]


ATTENDING = ["semantic_encoder", "emotion_encoder", "speaker_latents", "gpt", "flow_step"]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("name", "graphs", "size"),
    [
        ("reported-scores", ["flow_step"], 2e4),
        ("sharp-scores", ATTENDING, 1e6),
        ("offset-scores", ATTENDING, 1e6),
        ("hostile-flow-encoder", ["flow_encoder"], 1e6),
        ("hostile-depformer", ["depformer_step_1"], 1e6),
    ],
)
def test_the_scores_are_as_large_as_claimed_and_of_either_sign(name, graphs, size):
    for graph in (graph for graph in graphs_of(name) if graph.name in graphs):
        with Scores() as scores:
            run(graph, graph.network)
        print(f"{graph.name}: {min(scores.worst):.1e} to {max(scores.best):.1e}")
        assert min(scores.worst) < -size and size < max(scores.best)


@pytest.mark.parametrize("name", hostile.HOSTILE)
@pytest.mark.slow
def test_it_exports_and_eight_requests_at_once_equal_their_results_alone(exported, name):
    with Server(exported(name), "--threads=1") as running, ThreadPoolExecutor(8) as pool:
        alone = [running.speak(**request) for request in EIGHT]
        before = running.metric(SEQUENCE_STEPS) - running.metric(STEPS)
        together = list(pool.map(lambda request: running.speak(**request), EIGHT))
        assert running.metric(SEQUENCE_STEPS) - running.metric(STEPS) > before, "no step was shared"

    assert len({len(speech.codes) for speech in alone}) > 4
    assert [speech.codes.tolist() for speech in together] == [speech.codes.tolist() for speech in alone]
    worst = max(error(one.audio, other.audio) for one, other in zip(together, alone, strict=True))
    print(f"largest difference: {worst:.1e}")
    assert worst < BATCH_LIMITS.get(name, 5e-5)


@pytest.mark.slow
def test_a_rescaled_checkpoint_still_matches_the_recordings(repository):
    stages = Stages(repository("rescaled"))
    for case in load_cases("tiny-2.5").values():
        assert stages.faults(case, alone=False)[1] == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    "target", [("torch", "float16"), ("tensorrt", "float16"), ("onnxruntime", "float32", "int8")]
)
def test_a_rescaled_checkpoint_keeps_its_few_wide_layers_and_matches_the_recordings(exported, target):
    root = exported("rescaled", *target)
    manifest, is_int8 = Manifest.load(root), "int8" in target
    wide = {(graph, name) for graph, spec in manifest.graphs.items() for name in spec.float32_layers}
    if is_int8:
        assert {
            ("gpt", "layers.0.feed_forward.up"),
            ("semantic_encoder", "w2v_bert.layers.8.before.up"),
        } <= wide
    else:
        assert {("flow_step", f"estimator.transformer.layers.{i}.up") for i in (1, 3)} <= wide
        assert manifest.graphs["gpt"].float32_state == ["keys_1", "values_1"]
    assert len(wide) < 20

    on_cpu = replace(manifest, engine="torch" if "torch" in target else "onnxruntime", device="cpu")
    stages = Stages(Repository(root, on_cpu, Settings(threads=1, max_sequences=2)))
    stages.noting = True
    errors = Run(stages, load_cases("tiny-2.5")["plain"], alone=False).measure()
    print({name: f"{errors[name]:.1e}" for name in ("seg0.logits", "seg0.mel", "waveform")})
    assert max(errors.values()) < (TOLERANCES["int8"].rounding if is_int8 else 0.02)


@pytest.mark.slow
def test_a_flow_layer_past_float16_sounds_like_the_unscaled_one(exported, tmp_path, command):
    hostile.derive(exports.checkpoint("tiny-2.5"), tmp_path / "scaled", [hostile.flow_past_float16])
    result = command("export", "--checkpoint=scaled", "--out=out", "--engine=torch", "--precision=float16")
    assert "could overflow: estimator.transformer.layers.1.up" in result.stdout

    def speak(root):
        with Server(root, "--threads=1") as running:
            return running.speak(**load_cases("tiny-2.5")["plain"].inputs).audio

    found = error(speak(tmp_path / "out"), speak(exported("tiny-2.5", "torch", "float16")))
    print(f"difference: {found:.1e}")
    assert found < 0.02


@pytest.mark.parametrize("name", hostile.HOSTILE_COMPANIONS)
@pytest.mark.parametrize("target", [(), ("torch", "float16"), ("tensorrt", "float16")])
@pytest.mark.slow
def test_a_companion_in_a_batch_matches_its_network_in_float64(exported, name, target):
    root, networks = exported(name, *target), {graph.name: graph.network for graph in graphs_of(name)}
    cases = [case for case in recordings(exports.base_of(name)).values() if len(case.get("tokens", [])) < 100]
    rows, output = [*map(forced, cases)], "mu" if "mu" in cases[0] else "logits"
    precise = Direct(root, NetworkDevice(lambda graph: in_float64(networks[graph]), "float64"))

    together = Direct(root, cpu_device(exports.target_of(*target))).run(rows)

    worst = max(
        error(x[output], precise.run([row])[0][output]) for x, row in zip(together, rows, strict=True)
    )
    print(f"largest difference: {worst:.1e}")
    assert worst < 0.016
