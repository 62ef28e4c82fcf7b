"""Checkpoints with what trained networks have: each exports by itself, and is served rightly."""

import shutil
from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from indextts_export.checkpoint import locate
from indextts_export.checkpoint.reader import Checkpoint
from indextts_export.checks.calibration import Calibration
from indextts_export.checks.devices import cpu_device
from indextts_export.checks.mixed_precision import choose_float32_layers
from indextts_export.checks.network_device import NetworkDevice, NetworkEngine
from indextts_export.checks.reference import in_float64, run
from indextts_export.checks.tolerances import TOLERANCES
from indextts_export.passes.number_formats import castable_layers
from indextts_export.repository import part
from indextts_export.repository.indextts import prepare_rehearsal
from indextts_runtime.acoustic.mel_request import MelRequest
from indextts_runtime.acoustic.timing import frame_count
from indextts_runtime.acoustic.vocoder import VocoderRequest
from indextts_runtime.engines.onnx_cpu import OnnxCpu
from indextts_runtime.inputs.params import FlowParams, SamplingParams
from indextts_runtime.repository.parts import Repository
from indextts_runtime.settings import Settings
from indextts_runtime.talker.sequences import Prompt
from testkit import exports, hostile
from testkit.conformance.companions import Direct, forced
from testkit.conformance.kit import error, load_cases, recordings
from testkit.conformance.stages import Run, Stages, read_wav, voice_features
from tests.support.batching import VOICES, run_all
from tests.support.decoding import finish
from tests.support.single_graphs import graphs_of, with_specs, write_graphs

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
    for graph in map(graphs_of(name).get, graphs):
        with Scores() as scores:
            run(graph, graph.network)
        print(f"{graph.name}: {min(scores.worst):.1e} to {max(scores.best):.1e}")
        assert min(scores.worst) < -size and size < max(scores.best)


@pytest.fixture(scope="module")
def stages(repository, tmp_path_factory):
    """Exports a hostile checkpoint. A graph whose weights were not edited is copied from the plain export."""

    @cache
    def export(name):
        plain, plain_graphs = repository(exports.base_of(name)), graphs_of(exports.base_of(name))
        write = part.write_graph

        def write_if_edited(graph, target, root, *arguments):
            if not all(
                map(torch.equal, graph.network.parameters(), plain_graphs[graph.name].network.parameters())
            ):
                return write(graph, target, root, *arguments)
            spec = plain.manifest.graphs[graph.name]
            folder = (plain.root / spec.path).parent
            for file in [*folder.glob(f"{graph.name}.*"), *folder.glob("kernels-*")]:
                shutil.copy(file, (root / spec.path).parent)
            return spec, 0

        root = tmp_path_factory.mktemp(name)
        with mock.patch.object(part, "write_graph", write_if_edited):
            exports.export_to(root, locate.from_directory(exports.checkpoint(name)))
        return Stages(Repository.open(root, Settings(threads=1)))

    return export


def speak_at_once(stages, requests):
    """Returns the codes and the audio of each prompt and voice, and the size of the largest batch of mels."""
    progress = [stages.decoder.prefill(n, prompt).progress for n, (prompt, _) in enumerate(requests)]
    decoded = [finish(stages.decoder, n, each) for n, each in enumerate(progress)]
    flow, per_code = FlowParams(diffusion_steps=3), stages.manifest.s2mel.frames_per_code
    mels, sizes = run_all(
        stages.s2mel,
        [
            MelRequest(codes, latents, voice, flow, 0, frame_count(per_code * len(codes)))
            for (codes, latents), (_, voice) in zip(decoded, requests, strict=True)
        ],
    )
    audio, _ = run_all(stages.vocoder, [VocoderRequest(mel, 0, len(mel)) for mel in mels])
    return [codes.tolist() for codes, _ in decoded], audio, max(sizes)


@pytest.mark.parametrize("name", hostile.HOSTILE)
@pytest.mark.slow
def test_it_exports_and_requests_in_a_batch_equal_their_results_alone(stages, name):
    on_export, random, requests = stages(name), np.random.default_rng(0), []
    for number in range(6):
        clip = voice_features(read_wav(VOICES[number % 3]))
        voice = on_export.encoders.encode(clip, emotion_only=False) | {"prompt_mel": clip["prompt_mel"]}
        ids = random.integers(2, 200, 5 + 7 * number, np.int32)
        sampling = SamplingParams(seed=number, max_mel_tokens=12 + 5 * number, top_k=5 * number)
        requests.append((Prompt(voice["speaker_latents"], voice["emotion"], ids, 0, 0, sampling), voice))

    codes, audio, largest_batch = speak_at_once(on_export, requests)

    assert on_export.decoder.sequences_stepped > on_export.decoder.steps_taken, "no step was shared"
    assert len(set(map(len, codes))) > 3 and largest_batch > 2
    for request, codes_together, audio_together in zip(requests, codes, audio, strict=True):
        (codes_alone,), (audio_alone,), _ = speak_at_once(on_export, [request])
        assert codes_together == codes_alone
        assert error(audio_together, audio_alone) < BATCH_LIMITS.get(name, 5e-5)


@pytest.mark.slow
def test_a_rescaled_checkpoint_still_matches_the_recordings(stages):
    for case in ("emotion_audio", "two_segments"):
        assert stages("rescaled").faults(load_cases("tiny-2.5")[case], alone=False)[1] == {}


class OnnxAndTorch(OnnxCpu):
    """Runs the torch engine's programs too, so that one of them can take its place among ONNX graphs."""

    def open(self, path, spec):
        if path.suffix == ".pt2":
            return NetworkEngine(torch.export.load(path).module(check_guards=False), spec, "float32")
        return super().open(path, spec)


def rehearse_rescaled(folder, target):
    source = Checkpoint(locate.from_directory(exports.checkpoint("rescaled")))
    return Calibration(*prepare_rehearsal(source, folder, target), target)


def largest_error_with(plain, specs, target):
    """Runs a recorded case with these graphs in place of the plain export's own."""
    mixed = with_specs(plain, specs, precision=target.precision, preset=target.preset)
    vars(mixed)["device"] = OnnxAndTorch(threads=1)
    stages = Stages(mixed)
    stages.noting = True
    return max(Run(stages, load_cases("tiny-2.5")["plain"], alone=False).measure().values())


@pytest.mark.slow
def test_in_float16_a_rescaled_checkpoint_keeps_its_few_wide_layers_and_matches_the_recordings(
    repository, tmp_path, capsys
):
    """The rounding of every graph is simulated, and some graphs are then exported and run."""
    calibration = rehearse_rescaled(tmp_path, exports.target_of("torch", "float16"))
    assert max(calibration.fit_precision().values()) < 0.02
    wide = {(graph.name, layer) for graph in calibration.graphs for layer in graph.float32_layers}
    assert {("flow_step", f"estimator.transformer.layers.{i}.up") for i in (1, 3)} <= wide and len(wide) < 20

    for engine, names in {"torch": ["gpt", "flow_step"], "tensorrt": ["gpt"]}.items():
        target = exports.target_of(engine, "float16")
        graphs = [x for x in calibration.graphs if x.name in names]
        if engine == "tensorrt":  # Its talker has the same layers, and slots in place of pages.
            own = graphs_of("rescaled", target)["gpt"]
            graphs = [replace(graphs[0], network=own.network, state=own.state)]
        specs = write_graphs(graphs, target, tmp_path / engine)
        assert {(name, layer) for name, spec in specs.items() for layer in spec.float32_layers} <= wide
        assert specs["gpt"].float32_state == ["keys_1", "values_1"]
        assert largest_error_with(repository("tiny-2.5"), specs, target) < 0.02
    assert "could overflow: estimator.transformer.layers.1.up" in capsys.readouterr().out


@pytest.mark.slow
def test_with_8_bit_weights_the_talker_keeps_its_sensitive_layers_wide(repository, tmp_path):
    target = exports.target_of("torch", "float16", "int8")
    calibration = rehearse_rescaled(tmp_path, target)
    (plain,) = [graph for graph in calibration.graphs if graph.name == "gpt"]
    calibration.round_weights()
    (gpt,) = [choose_float32_layers(graph, target) for graph in calibration.graphs if graph.name == "gpt"]
    specs = write_graphs([gpt], target, tmp_path / "graphs")
    print(specs["gpt"].int8_layers)
    assert 0 < len(specs["gpt"].int8_layers) < len(castable_layers(plain.network, "int8"))
    assert specs["gpt"].tolerance == TOLERANCES["float16"].graph
    assert largest_error_with(repository("tiny-2.5"), specs, target) < TOLERANCES["int8"].end_to_end


@pytest.mark.slow
def test_in_int8_it_keeps_the_layers_that_read_its_outliers_and_matches_the_recordings(repository, tmp_path):
    target = exports.target_of(preset="int8")
    graphs = {graph.name: graph for graph in rehearse_rescaled(tmp_path, target).graphs}
    gpt, w2v_bert = (choose_float32_layers(graphs[name], target) for name in ("gpt", "semantic_encoder"))
    assert "layers.0.feed_forward.up" in gpt.float32_layers
    assert "w2v_bert.layers.8.before.up" in w2v_bert.float32_layers
    assert len(gpt.float32_layers) + len(w2v_bert.float32_layers) < 20

    specs = write_graphs([gpt], target, tmp_path / "graphs")
    assert specs["gpt"].float32_layers == gpt.float32_layers
    assert largest_error_with(repository("tiny-2.5"), specs, target) < TOLERANCES["int8"].rounding


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("hostile-flow-encoder", ()),
        ("hostile-flow-encoder", ("torch", "float16")),
        ("hostile-depformer", ()),
        ("hostile-depformer", ("tensorrt", "float16")),
    ],
)
@pytest.mark.slow
def test_a_companion_in_a_batch_matches_its_network_in_float64(exported, name, target):
    root, graphs = exported(name, *target), graphs_of(name)
    cases = [case for case in recordings(exports.base_of(name)).values() if len(case.get("tokens", [])) < 100]
    rows, output = [*map(forced, cases)], "mu" if "mu" in cases[0] else "logits"
    precise = Direct(root, NetworkDevice(lambda graph: in_float64(graphs[graph].network), "float64"))

    together = Direct(root, cpu_device(exports.target_of(*target))).run(rows)

    worst = max(
        error(x[output], precise.run([row])[0][output]) for x, row in zip(together, rows, strict=True)
    )
    print(f"largest difference: {worst:.1e}")
    assert worst < 0.016
