"""The command as a user runs it: its options, its report and its exit status."""

import os
import re
import shutil
import signal
import subprocess
import sys

import pytest
import torch

from testkit.paths import CHECKOUT
from testkit.servers import HEEDING_CTRL_C
from tests.tools.gpu_check.faults import append_to_model
from tools.gpu_check.builds import ALL_CHECKPOINTS, plan_builds
from tools.gpu_check.run import have_room

ONNX_FLOAT32 = ["--engine=onnxruntime", "--precision=float32", "--device=cpu"]
TORCH_FLOAT16 = ["--engine=torch", "--precision=float16", "--device=cpu"]


def make_command(*options):
    return ["make", "-sC", CHECKOUT, "gpu-check", f"VENV={sys.prefix}", f"OPTIONS={' '.join(options)}"]


def gpu_check(*options, env=None):
    result = subprocess.run(make_command(*options), env=env, capture_output=True, text=True)
    print(result.stdout, result.stderr)
    return result


def test_the_full_size_in_float16_is_first():
    builds = plan_builds(ALL_CHECKPOINTS[::-1], ["torch", "tensorrt"], ["float32", "float16"])
    assert [build.name for build in builds[:2]] == ["full-2.5-torch-float16", "full-2.5-tensorrt-float16"]


@pytest.mark.parametrize(
    ("checkpoints", "free_gb", "expected"),
    [
        (["tiny-2.5", "depformer_tiny"], 1, True),
        (["tiny-2.5", "depformer_tiny"], 0.1, False),
        (["full-2.5", "tiny-2.0"], 14, True),
        (["full-2.5", "depformer_full"], 14, False),
        (["full-2.5", "/my/checkpoint"], 25, True),
    ],
)
def test_an_export_runs_ahead_if_the_disk_holds_its_own_size(
    monkeypatch, tmp_path, checkpoints, free_gb, expected
):
    usage = shutil.disk_usage(tmp_path)._replace(free=free_gb * 2**30)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    assert have_room(plan_builds(checkpoints, ["torch"], ["float16"]), tmp_path) == expected


def test_it_lists_its_parts_with_little_more_than_torch(bare_environment):
    result = gpu_check(*TORCH_FLOAT16, "--checkpoint=official-2.5", "--list-parts", env=bare_environment())
    kinds = ["export", "start", "stages", "serving", "timing"]
    expected = [[str(number), "official-2.5-torch-float16", kind] for number, kind in enumerate(kinds, 1)]
    assert [line.split() for line in result.stdout.splitlines()] == expected


def test_it_refuses_an_unknown_part_or_checkpoint():
    assert "there is no part 6" in gpu_check(*TORCH_FLOAT16, "--checkpoint=official-2.5", "--part=6").stderr
    assert "neither a model directory nor" in gpu_check("--checkpoint=full-3").stderr


@pytest.mark.slow
def test_it_does_not_fall_back_to_the_cpu(tmp_path):
    report = tmp_path / "report.txt"
    result = gpu_check("--device=cuda:63", f"--report={report}")
    message = "a GPU was asked for and cannot be used"
    assert result.returncode != 0
    assert message in result.stderr and message in report.read_text()


@pytest.mark.slow
def test_it_reports_before_the_export_ends_and_an_interruption_leaves_the_report(bare_environment, tmp_path):
    options = [*TORCH_FLOAT16, "--checkpoint=tiny-2.0"]
    report = tmp_path / "report.txt"
    with subprocess.Popen(
        [*HEEDING_CTRL_C, *make_command(*options, f"--report={report}")],
        env=bare_environment() | {"HF_TOKEN": "hf_private"},
        stdout=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as run:
        try:
            first_verdict = next(line for line in run.stdout if re.search(r"\bok\b|FAILED", line))
            assert "ok" in first_verdict.split()
            first_graph = next(line for line in run.stdout if re.search(r"\[ *1/\d+\]|FAILED", line))
            assert "FAILED" not in first_graph
            assert not list(tmp_path.rglob("manifest.json")), "the export has already ended"
            assert first_graph in report.read_text()
        finally:
            os.killpg(run.pid, signal.SIGINT)
            run.stdout.read()
    text = report.read_text()
    assert run.returncode != 0 and "FAILED the check was interrupted" in text
    assert f"torch {torch.__version__.partition('+')[0]}" in text and " ".join(options) in text
    assert "export rehearses on recorded ids" in text and "hf_private" not in text
    assert not list(tmp_path.glob("gpu-check-*"))


@pytest.mark.slow
def test_a_part_uses_the_kept_export_and_adds_its_tracebacks_to_the_report(
    assign, bare_environment, tmp_path
):
    assignment = assign("depformer_tiny")
    append_to_model(assignment.root, "personaplex_depformer", "raise SystemError('a bug')")
    report = tmp_path / "report.txt"
    report.write_text("an earlier part\n")
    options = ["--checkpoint=depformer_tiny", "--part=serving", f"--work={assignment.work}"]

    result = gpu_check(*ONNX_FLOAT32, *options, f"--report={report}", env=bare_environment(["onnxruntime"]))

    assert result.returncode != 0
    assert report.read_text() == "an earlier part\n" + result.stdout
    assert "is up to date" in result.stdout
    assert "SystemError: a bug" in result.stdout and "personaplex_depformer died" in result.stdout
    assert "1 of 3 parts failed" in result.stdout
    assert assignment.root.exists()


@pytest.mark.slow
def test_it_passes_the_whole_load_with_stand_ins_for_absent_packages(assign, bare_environment, tmp_path):
    assign("depformer_tiny")
    options = ["--checkpoint tiny-2.5 depformer_tiny", "--exports-ahead=1", "--runs=1"]
    options += [f"--work={assign('tiny-2.5').work}", f"--report={tmp_path}/report.txt"]

    result = gpu_check(*ONNX_FLOAT32, *options, env=bare_environment(but=["onnxruntime"]))

    output = result.stdout
    assert result.returncode == 0 and "0 of 8 parts failed" in output
    assert "end-to-end cost of float32" in output and output.count("is not installed, so") == 3
    assert "(depformer_tiny-onnxruntime-float32)" in output, "no export ran ahead of its turn"
    assert len(re.findall(r"ok +recorded \w+, under load against the recording", output)) == 7
    assert len(re.findall(r"ok +\w+: largest difference", output)) == 6
    batches = dict(re.findall(r"the largest batch of (\w+) had (\d+)", output))
    assert all(int(batches[model]) > 1 for model in ("gpt_decoder", "s2mel", "bigvgan"))
