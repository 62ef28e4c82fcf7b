"""The limits of the graphs are in the manifest and the fingerprint, and the runtime obeys them."""

import ast
import importlib
import json
import shutil
from dataclasses import asdict
from types import GenericAlias
from unittest import mock

import numpy as np
import pytest

from indextts_export.graphs.limits import GRAPH_LIMITS
from indextts_export.graphs.target import Target
from indextts_export.repository import fingerprint as fingerprinting
from indextts_export.repository.fingerprint import fingerprint
from indextts_export.repository.part import PACKAGE
from indextts_runtime.acoustic import timing
from indextts_runtime.acoustic.mel_request import MelRequest
from indextts_runtime.acoustic.s2mel import S2Mel
from indextts_runtime.acoustic.vocoder import Vocoder, VocoderRequest
from indextts_runtime.audio.features import BANDS
from indextts_runtime.engines.onnx_cpu import OnnxCpuEngine
from indextts_runtime.engines.self_check import load_reference_cases
from indextts_runtime.errors import InvalidInput
from indextts_runtime.inputs.params import FlowParams, SamplingParams
from indextts_runtime.kernels import operators
from indextts_runtime.manifest.manifests import MANIFEST_NAME
from indextts_runtime.repository.parts import Repository
from indextts_runtime.settings import Settings
from indextts_runtime.tensors import float32, int32
from testkit.conformance.kit import error

# The code in these folders decides what is in a graph. The others check graphs, or put them in place.
FOLDERS_THAT_SHAPE_GRAPHS = ["checkpoint", "companions", "graphs", "networks", "passes"]


@pytest.fixture
def stored_manifest(exported):
    return json.loads((exported("tiny-2.5") / MANIFEST_NAME).read_text(encoding="utf-8"))


@pytest.fixture
def open_with_manifest(exported, tmp_path):
    """Opens the models of `tiny-2.5` under another manifest."""

    def open_repository(manifest):
        for entry in exported("tiny-2.5").iterdir():
            if entry.name != MANIFEST_NAME:
                (tmp_path / entry.name).symlink_to(entry)
        (tmp_path / MANIFEST_NAME).write_text(json.dumps(manifest), encoding="utf-8")
        return Repository.open(tmp_path, Settings(threads=1))

    return open_repository


@pytest.fixture
def open_with_limits(stored_manifest, open_with_manifest):
    def open_repository(**limits):
        stored_manifest["limits"].update(limits)
        return open_with_manifest(stored_manifest)

    return open_repository


def mel_request(frames, prompt_frames=90):
    """Makes a request that can be chosen for a batch. It has no codes, so it cannot be solved."""
    voice = {"prompt_mel": np.zeros((prompt_frames, BANDS), np.float32)}
    return MelRequest(int32(), float32(), voice, FlowParams(), segment=0, frames=frames)


def random_mel(frames):
    return np.random.default_rng(0).uniform(-9, 0, (frames, BANDS)).astype(np.float32)


def test_the_manifest_holds_the_limits_that_export_chose(stored_manifest):
    assert stored_manifest["limits"] == asdict(GRAPH_LIMITS)


def test_the_graphs_are_built_for_the_limits_in_the_manifest(repository):
    tiny = repository("tiny-2.5")
    limits, graphs = tiny.manifest.limits, tiny.manifest.graphs

    def greatest(graph, axis, profile=0):
        return graphs[graph].limits[profile][axis][-1]

    assert greatest("bigvgan", "requests") == limits.max_batch_size
    assert greatest("bigvgan", "frames") == limits.max_vocoder_window
    assert greatest("flow_step", "requests", profile=1) == limits.max_batch_size
    assert greatest("flow_step", "total_frames", profile=1) == limits.max_batched_frames
    semantic_frames = greatest("length_regulator", "semantic_frames")
    assert greatest("flow_step", "frames") == timing.most_frames(semantic_frames, limits.max_duration_factor)
    spec = graphs["beam_candidates"]
    case = load_reference_cases(tiny.root / spec.path, spec)[0]
    assert case.outputs["codes"].shape[1] == 2 * limits.max_beams


def test_a_smaller_limit_on_beams_is_obeyed(repository, open_with_limits):
    manifest = open_with_limits(max_beams=2).manifest
    three_beams = {"num_beams": int32(3)}

    assert SamplingParams.read(three_beams, repository("tiny-2.5").manifest).num_beams == 3
    assert SamplingParams.read({"num_beams": int32(2)}, manifest).num_beams == 2
    with pytest.raises(InvalidInput, match="num_beams must be between 1 and 2"):
        SamplingParams.read(three_beams, manifest)


def test_a_smaller_limit_on_the_duration_factor_is_obeyed(repository, open_with_limits):
    manifest = open_with_limits(max_duration_factor=1.25).manifest
    slow = {"duration_factor": float32(1.5)}

    assert FlowParams.read(slow, repository("tiny-2.5").manifest).duration_factor == 1.5
    assert FlowParams.read({"duration_factor": float32(1.25)}, manifest).duration_factor == 1.25
    with pytest.raises(InvalidInput, match=r"duration_factor must be between 0\.5 and 1\.25"):
        FlowParams.read(slow, manifest)


def test_a_smaller_limit_on_the_batch_size_is_obeyed(repository, open_with_limits):
    usual, limited = repository("tiny-2.5"), open_with_limits(max_batch_size=3)
    mel_requests = [mel_request(frames=20) for _ in range(5)]
    vocoder_requests = [VocoderRequest(random_mel(100), 0, 100) for _ in range(5)]

    assert len(S2Mel(usual).choose(mel_requests)) == 5
    assert len(S2Mel(limited).choose(mel_requests)) == 3
    assert len(Vocoder(usual).choose(vocoder_requests)) == 5
    assert len(Vocoder(limited).choose(vocoder_requests)) == 3


def test_a_request_over_a_smaller_limit_on_batched_frames_runs_alone(open_with_limits):
    s2mel = S2Mel(open_with_limits(max_batched_frames=128))

    assert len(s2mel.choose([mel_request(frames=38, prompt_frames=90) for _ in range(2)])) == 2
    assert len(s2mel.choose([mel_request(frames=39, prompt_frames=90) for _ in range(2)])) == 1


def test_a_smaller_vocoder_window_is_obeyed_and_sounds_the_same(repository, open_with_limits, monkeypatch):
    mel = random_mel(300)
    in_one_window = Vocoder(repository("tiny-2.5")).render(mel)
    window_frames = []
    run = OnnxCpuEngine.run

    def watched_run(engine, inputs, *arguments, **options):
        window_frames.append(inputs["mel"].shape[1])
        return run(engine, inputs, *arguments, **options)

    monkeypatch.setattr(OnnxCpuEngine, "run", watched_run)
    in_small_windows = Vocoder(open_with_limits(max_vocoder_window=192)).render(mel)

    assert max(window_frames) == 192
    assert error(in_small_windows, in_one_window) < 1e-5


@pytest.mark.parametrize(("limit", "value"), asdict(GRAPH_LIMITS).items())
def test_a_change_of_a_limit_changes_the_fingerprint(tmp_path, monkeypatch, limit, value):
    package = shutil.copytree(PACKAGE, tmp_path / "package", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(fingerprinting, "PACKAGE", package)
    before = fingerprint([], Target())
    assert fingerprint([], Target()) == before

    limits_file = package / "graphs" / "limits.py"
    source = limits_file.read_text(encoding="utf-8")
    limits_file.write_text(source.replace(f"{limit}={value}", f"{limit}={2 * value}"), encoding="utf-8")

    assert fingerprint([], Target()) != before


def runtime_imports_that_shape_graphs():
    """Lists, as `module.name`, all but the types that those folders import from the runtime."""
    paths = [path for folder in FOLDERS_THAT_SHAPE_GRAPHS for path in (PACKAGE / folder).rglob("*.py")]
    paths.remove(PACKAGE / "companions/recognition.py")  # It reads an earlier export, and makes no graph.
    paths.remove(PACKAGE / "checkpoint/declared.py")  # It concerns only the text.
    nodes = [node for path in paths for node in ast.walk(ast.parse(path.read_bytes()))]
    found = set()
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("indextts_runtime"):
            module = importlib.import_module(node.module)
            for alias in node.names:
                if not isinstance(getattr(module, alias.name), type | GenericAlias):
                    found.add(f"{node.module}.{alias.name}")
    return sorted(found)


def test_a_change_to_anything_that_graphs_take_from_the_runtime_changes_the_fingerprint():
    before = fingerprint([], Target())
    imports = runtime_imports_that_shape_graphs()

    def is_fingerprinted(name):
        # The plain operators are represented by the source file that they share.
        in_operators = name.startswith(operators.__name__)
        with mock.patch.object(operators, "__file__", __file__) if in_operators else mock.patch(name):
            return fingerprint([], Target()) != before

    assert "indextts_runtime.audio.features.BANDS" in imports
    assert [name for name in imports if not is_fingerprinted(name)] == []


def test_a_change_of_the_mel_frame_rate_changes_the_fingerprint(monkeypatch):
    before = fingerprint([], Target())
    monkeypatch.setattr(timing, "MEL_FRAMES_PER_SEMANTIC", timing.MEL_FRAMES_PER_SEMANTIC + 0.001)
    assert fingerprint([], Target()) != before
