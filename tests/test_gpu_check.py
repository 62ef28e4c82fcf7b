"""The GPU check itself, on the CPU."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

import gpu_check
from indextts_runtime.errors import SetupError
from kit import load_cases
from stages import Stages

# All that the project depends on beyond PyTorch, NumPy and what `transformers` brings.
ABSENT = "av cachetools httpx2 huggingface_hub onnx onnxruntime onnxscript pytest sentencepiece soxr tiktoken"
BARE = f"""
import sys
sys.modules.update(dict.fromkeys({ABSENT.split()}))
import gpu_check, pathlib, torch
from indextts_export import graph, graph_file, layout
layout.from_directory(pathlib.Path(sys.argv[1]))
toy = graph.Graph("toy", ["toy"], torch.nn.Linear(4, 4).eval(), {{"x": graph.floats(2, 4)}}, ["y"])
graph_file.write_graph(toy, gpu_check.Target("torch", "float16"), pathlib.Path(sys.argv[2]))
"""


def test_it_needs_little_more_than_torch(checkpoint, tmp_path, request):
    subprocess.run(
        [sys.executable, "-c", BARE, checkpoint("tiny-2.5"), tmp_path], cwd=request.path.parent, check=True
    )


def test_it_does_not_fall_back_to_the_cpu():
    result = subprocess.run(
        [sys.executable, gpu_check.__file__, "--device=cuda:63"], capture_output=True, text=True
    )
    assert result.returncode == 1 and "a GPU was asked for and cannot be used" in result.stderr


def test_it_passes_a_right_engine_and_fails_a_wrong_one(exported, tmp_path, monkeypatch):
    root = shutil.copytree(exported("tiny-2.5"), tmp_path / "repository")
    monkeypatch.setattr(gpu_check, "load_cases", lambda name: {"plain": load_cases(name)["plain"]})
    assert gpu_check.check("tiny-2.5", root, "cpu", runs=0)[1]

    weights = root / "bigvgan/1/bigvgan.onnx.data"
    (np.fromfile(weights, np.float32) * np.float32(1.001)).tofile(weights)
    lines, passed = gpu_check.check("tiny-2.5", root, "cpu", runs=0)
    assert not passed and "over its limit: waveform" in lines[1]
    (root / "checked-on.txt").unlink()
    with pytest.raises(SetupError, match="graph 'bigvgan' gives wrong results"):
        gpu_check.check("tiny-2.5", root, "cpu", runs=0)


def test_it_checks_a_companion(exported, tmp_path):
    root = shutil.copytree(exported("depformer_tiny"), tmp_path / "repository")
    assert len(gpu_check.check("depformer_tiny", root, "cpu", runs=0)[0]) == 7
    with pytest.raises(AssertionError):
        gpu_check.check("depformer_tiny_8step", root, "cpu", runs=0)


def test_it_times_the_decoder_beside_another_process(repository):
    times = dict(gpu_check.time_stages(Stages(repository("tiny-2.5")), "cpu", runs=1))
    assert {"new voice", "decoder step, 1 at once", "s2mel", "vocoder", "decoder step, beside S2Mel"} < set(
        times
    )
