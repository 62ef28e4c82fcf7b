"""What export leaves on disk, whether or not it gets to the end."""

import json
import shutil
import signal
import subprocess

import pytest
import torch

from indextts_export import int8, staging
from indextts_export.errors import ExportError
from indextts_export.graph import Axis, Graph, floats
from indextts_export.graph_file import write_graph
from indextts_export.target import Target
from indextts_runtime.errors import SetupError
from indextts_runtime.manifest import FORMAT, Manifest, is_repository
from servers import COMMAND, run


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def previous(exported, tmp_path):
    return shutil.copytree(exported("tiny-2.5"), tmp_path / "repository")


def publish(destination, label):
    with staging.staged(destination) as root:
        (root / "manifest.json").write_text(json.dumps({"format": FORMAT, "label": label}))


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_export_leaves_the_previous_one_and_nothing_that_looks_complete(
    checkpoint, previous, stop
):
    before = contents(previous)
    command = [*COMMAND, "export", f"--checkpoint={checkpoint('tiny-2.0')}", f"--out={previous}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell's background jobs ignore SIGINT, and so would a child of tests that were started as one.
    with subprocess.Popen(
        command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **pipes
    ) as process:
        assert process.stdout.readline().startswith("Exporting")
        with pytest.raises(ExportError, match="another export is writing"):
            publish(previous, "rival")
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]

    assert process.returncode != 0
    assert contents(previous) == before
    assert list(previous.parent.rglob("manifest.json")) == [previous / "manifest.json"]
    publish(previous, "next")
    assert list(previous.parent.iterdir()) == [previous]


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_new_export_replaces_the_old_and_keeps_what_the_user_added(tmp_path, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(staging, "_exchange", lambda *folders: False)
    destination = tmp_path / "repository"
    publish(destination, "old")
    (destination / "my_model").mkdir()
    (destination / "my_model" / "config.pbtxt").write_text("mine")

    publish(destination, "new")

    assert "new" in (destination / "manifest.json").read_text()
    assert (destination / "my_model" / "config.pbtxt").read_text() == "mine"
    assert list(tmp_path.iterdir()) == [destination]


def test_a_repository_caught_between_two_renames_is_put_back(tmp_path):
    publish(tmp_path / ".repository.partial" / "previous", "old")
    with pytest.raises(KeyboardInterrupt), staging.staged(tmp_path / "repository"):
        raise KeyboardInterrupt
    assert is_repository(tmp_path / "repository")


def test_a_folder_of_other_things_is_never_replaced(checkpoint, tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "my web app"}')
    result = run("export", "--checkpoint", checkpoint("tiny-2.5"), "--out", tmp_path)
    assert result.returncode == 1 and "neither empty nor an exported repository" in result.stderr
    assert "my web app" in (tmp_path / "manifest.json").read_text()


def test_a_repository_holds_no_path_of_the_machine_that_made_it(exported, request):
    for name, content in contents(exported("tiny-2.5")).items():
        if name.suffix != ".pyc":
            assert bytes(request.config.rootpath) not in content and b"site-packages" not in content, name


def test_a_partial_copy_or_a_newer_format_is_refused(previous):
    manifest = json.loads((previous / "manifest.json").read_text())
    assert manifest["format_version"] == 2
    (previous / "gpt_decoder/1/gpt.onnx.data").write_bytes(b"half")
    with pytest.raises(SetupError, match=r"gpt\.onnx\.data is missing or has the wrong size"):
        Manifest.load(previous)
    (previous / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(SetupError, match="format version 99"):
        Manifest.load(previous)


class Mean(torch.nn.Module):
    def forward(self, x):
        return x.sum(1) / x.shape[1]


class MeanOfTheTracedLength(torch.nn.Module):
    def forward(self, x):
        return x.sum(1) / (5 if torch.compiler.is_exporting() else x.shape[1])


def graph_of(network):
    axes = Axis("batch", (2, 1, 3), (1, 1, 1)), Axis("time", (5, 4, 9), (1, 5, 9))
    return Graph("toy", ["model"], network.eval().requires_grad_(False), {"x": floats(*axes, 8)}, ["y"])


@pytest.mark.parametrize("engine", ["onnxruntime", "tensorrt", "torch"])
def test_the_check_catches_a_length_baked_into_a_graph(tmp_path, engine):
    assert write_graph(graph_of(Mean()), Target(engine), tmp_path)[1] < 1e-6
    assert not any(__file__.encode() in content for content in contents(tmp_path).values())
    with pytest.raises(ExportError, match="graph 'toy' differs from its network"):
        write_graph(graph_of(MeanOfTheTracedLength()), Target(engine), tmp_path)


@pytest.mark.parametrize("form", int8.FORMS)
def test_each_form_of_int8_rounds_a_little_and_saves_memory(tmp_path, form):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(8, 200), torch.nn.Linear(200, 200))
    network.int8_form = form
    facts, error = write_graph(graph_of(network), Target(preset="int8"), tmp_path)
    assert 1e-3 < error < 0.02
    assert facts.weight_bytes < sum(weight.nbytes for weight in network.parameters()) / 2


def test_weights_that_overflow_float16_are_refused_in_it_and_pass_in_bfloat16(tmp_path):
    loud = torch.nn.Linear(8, 8)
    torch.nn.init.constant_(loud.weight, 5e4)
    with pytest.raises(ExportError, match="graph 'toy' cannot run in float16, which overflows"):
        write_graph(graph_of(loud), Target("torch", "float16"), tmp_path)
    facts, error = write_graph(graph_of(loud), Target("torch", "bfloat16"), tmp_path)
    assert 1e-4 < error < facts.tolerance < 0.05
    assert facts.weight_bytes == 2 * (64 + 8)
