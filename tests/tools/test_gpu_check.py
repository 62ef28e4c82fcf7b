"""The GPU check itself, on the CPU."""

import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from indextts_export.networks.sampler import Sampler
from indextts_runtime.inputs.params import SamplingParams
from indextts_runtime.settings import Settings
from indextts_runtime.talker.search import Search
from indextts_runtime.talker.sequences import Prompt
from tests.support.kit import load_cases
from tests.support.paths import CHECKOUT
from tests.support.stages import Stages
from tools.gpu_check import workload
from tools.gpu_check.assignment import Assignment
from tools.gpu_check.builds import DEFAULT_CHECKPOINTS, Build, plan_builds
from tools.gpu_check.code_audit import DecodedSegment, impossible_steps
from tools.gpu_check.part_process import run_part
from tools.gpu_check.parts.timing import time_stages
from tools.gpu_check.transport.server import Server, ServerFault
from tools.gpu_check.verdicts import FAILED, PASSED

# All that the project depends on beyond PyTorch, NumPy and what `transformers` brings.
ABSENT = """
av babel cachetools httpx2 huggingface_hub onnx onnxruntime onnxscript opencc platformdirs psutil pytest
sentencepiece soxr tiktoken tritonclient unicode_rbnf wetext
"""
ONNX_FLOAT32 = ["--engine=onnxruntime", "--precision=float32", "--device=cpu"]


def bare_environment(folder, but=()):
    """In every Python process that starts with it, the absent packages cannot be imported."""
    hidden = [name for name in ABSENT.split() if name not in but]
    (folder / "site").mkdir()
    (folder / "site/sitecustomize.py").write_text(
        f"import sys\nsys.modules.update(dict.fromkeys({hidden}))\n"
    )
    return os.environ | {"PYTHONPATH": str(folder / "site"), "TMPDIR": str(folder)}


def make(*options):
    return [
        "make",
        "-sC",
        CHECKOUT,
        "gpu-check",
        f"VENV={sys.prefix}",
        f"OPTIONS={' '.join(map(str, options))}",
    ]


def gpu_check(*options, env=None):
    result = subprocess.run(make(*options), env=env, capture_output=True, text=True)
    print(result.stdout, result.stderr)
    return result


def failures(output):
    return re.findall(r"FAILED +(.*?):", output)


@pytest.fixture
def kept(exported, checkpoint, tmp_path):
    """An assignment whose work folder holds the export already."""

    def assign(name, given=None):
        build, work = Build(given or name, "onnxruntime", "float32"), tmp_path / "work"
        shutil.copytree(exported(name), build.repository(work))
        (work / "checkpoints").mkdir()
        (work / "checkpoints" / name).symlink_to(checkpoint(name))
        return Assignment(build, work, "cpu", runs=1, timeout=120)

    return assign


@pytest.fixture
def light_load(monkeypatch):
    """One recorded case, and the other requests cut short. The slow tests send the whole load."""
    mixed_requests, short = (
        workload.mixed_requests,
        {"text": workload.SHORT, "max_mel_tokens": 8, "diffusion_steps": 2},
    )
    monkeypatch.setattr(
        workload,
        "mixed_requests",
        lambda *arguments: [
            order if order.case else replace(order, values=order.values | short)
            for order in mixed_requests(*arguments)
            if not order.case or order.case.name == "plain"
        ],
    )
    monkeypatch.setattr(
        "gpu_check.parts.stages.load_cases", lambda name: {"plain": load_cases(name)["plain"]}
    )


def sabotage(root, model, code):
    with (root / model / "1/model.py").open("a") as file:
        file.write(code)


def test_it_reports_before_the_export_ends_and_an_interruption_leaves_the_report(tmp_path):
    options = ["--engine=torch", "--precision=float16", "--device=cpu", "--checkpoint=depformer_tiny"]
    environment = bare_environment(tmp_path) | {"HF_TOKEN": "hf_private"}
    command = make(*options, f"--report={tmp_path}/report.txt")
    # A shell's background jobs ignore SIGINT, and so would a child of tests that were started as one.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, text=True, process_group=0, preexec_fn=heed
    ) as run:
        try:
            first = next(line for line in run.stdout if re.search(r"\bok\b|FAILED", line))
            assert "ok" in first.split() and not list(tmp_path.rglob("companion.json"))
            graph = next(line for line in run.stdout if re.search(r"\[ *1/\d+\]|FAILED", line))
            assert "FAILED" not in graph and not list(tmp_path.rglob("companion.json"))
            assert graph in (tmp_path / "report.txt").read_text()
        finally:
            os.killpg(run.pid, signal.SIGINT)
            run.stdout.read()
    report = (tmp_path / "report.txt").read_text()
    assert run.returncode and "FAILED the check was interrupted" in report
    assert f"torch {torch.__version__.partition('+')[0]}" in report and " ".join(options) in report
    assert "hf_private" not in report and not list(tmp_path.glob("gpu-check-*"))


def test_it_does_not_fall_back_to_the_cpu(tmp_path):
    result = gpu_check("--device=cuda:63", f"--report={tmp_path}/report.txt")
    message = "a GPU was asked for and cannot be used"
    assert result.returncode and message in result.stderr and message in (tmp_path / "report.txt").read_text()


def test_the_full_size_in_float16_is_first():
    builds = plan_builds(DEFAULT_CHECKPOINTS[::-1], ["torch", "tensorrt"], ["float32", "float16"])
    assert [build.name for build in builds[:2]] == ["full-2.5-torch-float16", "full-2.5-tensorrt-float16"]


def test_it_lists_its_parts_and_refuses_others():
    options = ["--engine=torch", "--precision=float16", "--checkpoint=official-2.5"]
    listed = [line.split() for line in gpu_check(*options, "--list-parts").stdout.splitlines()]
    kinds = ["export", "start", "stages", "serving", "timing"]
    assert listed == [[str(n), "official-2.5-torch-float16", kind] for n, kind in enumerate(kinds, 1)]
    assert "there is no part 6" in gpu_check(*options, "--part=6").stderr
    assert "neither a model directory nor" in gpu_check("--checkpoint=full-3").stderr


def test_a_part_uses_the_kept_export_and_adds_its_tracebacks_to_the_report(kept, tmp_path):
    assignment, report = kept("depformer_tiny"), tmp_path / "report.txt"
    sabotage(assignment.root, "personaplex_depformer", "raise SystemError('a bug')")
    report.write_text("an earlier part\n")
    options = ["--checkpoint=depformer_tiny", "--part=serving", f"--work={assignment.work}"]
    result = gpu_check(
        *ONNX_FLOAT32, *options, f"--report={report}", env=bare_environment(tmp_path, but=["onnxruntime"])
    )
    assert result.returncode and report.read_text() == "an earlier part\n" + result.stdout
    for expected in (
        "is up to date",
        "SystemError: a bug",
        "personaplex_depformer died",
        "1 of 3 parts failed",
    ):
        assert expected in result.stdout
    assert assignment.root.exists()


def test_it_passes_a_right_engine_with_stand_ins_for_absent_packages(
    kept, light_load, tmp_path, monkeypatch, capfd
):
    assignment = kept("tiny-2.5")
    monkeypatch.setenv("PYTHONPATH", bare_environment(tmp_path, but=["onnxruntime"])["PYTHONPATH"])
    assert run_part("serving", assignment) == PASSED
    output = capfd.readouterr().out
    assert output.count("is not installed, so") == 3
    assert re.search(r"ok +recorded plain, under load against the recording", output)
    batches = dict(re.findall(r"the largest batch of (\w+) had (\d+)", output))
    assert all(int(batches[model]) > 1 for model in ("gpt_decoder", "s2mel", "bigvgan"))


# The first two are right for a request alone, and the third on the main thread.
S2MEL_LEAKS_IN_A_BATCH = """
from indextts_runtime.s2mel import S2Mel
step = S2Mel.step
def leaking(self, batch):
    step(self, batch)
    for passage in batch[1:]:
        if passage.state:
            passage.state.mel *= 1.01
S2Mel.step = leaking
"""
DECODER_MISREADS_A_BATCH = """
from indextts_runtime.engine_clock import ClockedEngine
run = ClockedEngine.run
def misreading(self, inputs, *arguments, **options):
    if "lengths" in inputs and len(inputs["lengths"]) > 1:
        inputs = inputs | {"lengths": inputs["lengths"] - 1}
    return run(self, inputs, *arguments, **options)
ClockedEngine.run = misreading
"""
VOCODER_IS_WRONG_ON_A_WORKER = """
import threading
from indextts_runtime.engine_clock import ClockedEngine
run = ClockedEngine.run
def louder(self, *arguments, **options):
    gain = 1 if threading.current_thread() is threading.main_thread() else 1.001
    return {name: gain * value for name, value in run(self, *arguments, **options).items()}
ClockedEngine.run = louder
"""


def test_it_finds_faults_that_show_only_in_a_batch_or_on_a_worker_thread(kept, light_load, capfd):
    assignment = kept("tiny-2.5")
    sabotage(assignment.root, "s2mel", S2MEL_LEAKS_IN_A_BATCH)
    sabotage(assignment.root, "gpt_decoder", DECODER_MISREADS_A_BATCH)
    sabotage(assignment.root, "bigvgan", VOCODER_IS_WRONG_ON_A_WORKER)
    assert run_part("serving", assignment) == FAILED
    failed = failures(capfd.readouterr().out)
    batched = [subject.partition(",")[0] for subject in failed if "in batches" in subject]
    assert batched == ["s2mel"]
    assert "bigvgan against the recordings" in failed
    assert any(subject.endswith(", codes") for subject in failed)


def test_it_fails_wrong_weights_at_the_start_and_stage_by_stage(kept, light_load, capfd):
    assignment = kept("tiny-2.5")
    assert run_part("start", assignment) == PASSED
    weights = assignment.root / "bigvgan/1/bigvgan.onnx.data"
    (np.fromfile(weights, np.float32) * np.float32(1.001)).tofile(weights)
    assert run_part("start", assignment) == FAILED
    assert "graph 'bigvgan' gives wrong results" in capfd.readouterr().out
    assert run_part("stages", assignment) == FAILED
    output = capfd.readouterr().out
    assert set(re.findall(r"over its limit: (\S+)", output)) == {"waveform"}
    assert re.search(r"ok +logits of 5 sequences at once", output)


@pytest.mark.parametrize(
    "sampling", [SamplingParams(temperature=0), SamplingParams(), SamplingParams(top_k=0, top_p=1)]
)
def test_the_audit_allows_the_flips_of_rounding_and_no_others(repository, sampling):
    manifest, random = repository("tiny-2.5").manifest, np.random.default_rng(0)
    spec, ids = manifest.talker, torch.arange(manifest.talker.codes)
    sampler = Sampler((ids < manifest.s2mel.codebook) & (ids != spec.start_code))
    logits = random.normal(0, 2, (200, spec.codes)).astype(np.float32)
    logits = logits.round(1)  # So that many calls are close.
    logits[:, spec.stop_code] = -9

    def take(error):
        search, picks = Search(sampling, 0, spec), []
        for row in logits + random.normal(0, 2 * error, logits.shape).astype(np.float32):
            inputs = {"logits": row, "seen": search.beams[0].seen, "draw": search.draw(), **search.controls}
            picks.append(int(sampler(**{name: torch.tensor(np.array([x])) for name, x in inputs.items()})))
            search.beams[0].seen[picks[-1]] = True
        return DecodedSegment(Prompt(None, None, None, 0, 0, sampling), np.array(picks))

    exact, rounded, wrong = take(0), take(0.004), take(0.2)
    assert not np.array_equal(exact.picks, rounded.picks)
    assert not impossible_steps(rounded, logits, manifest, 0.016)
    assert impossible_steps(wrong, logits, manifest, 0.016)


def test_it_checks_a_companion(kept, capfd):
    assignment = kept("depformer_tiny")
    assert run_part("serving", assignment) == PASSED
    assert len(re.findall(r"ok +\w+: largest difference", capfd.readouterr().out)) == 6
    other = replace(assignment, build=replace(assignment.build, checkpoint="depformer_tiny_8step"))
    assignment.root.rename(other.root)
    assert run_part("serving", other) == FAILED and "differ" in capfd.readouterr().out


@pytest.mark.parametrize(
    ("action", "message", "printed"),
    [
        (
            "raise SystemError('a bug')",
            "the process of voices died, with exit status 1",
            "SystemError: a bug",
        ),
        ("os.kill(os.getpid(), 9)", "the process of voices died, with SIGKILL", ""),
        ("time.sleep(60)", "waited 1 s for a call; no answer from voices", "in execute"),
    ],
)
def test_it_names_a_model_that_dies_or_hangs(tmp_path, capfd, action, message, printed):
    shutil.copytree(CHECKOUT / "model_repository/voices", tmp_path / "voices")
    (tmp_path / "voices/1/model.py").write_text(
        "import os, time\nclass TritonPythonModel:\n"
        f"    def initialize(self, arguments): pass\n    def execute(self, requests): {action}\n"
    )
    with Server(tmp_path, Settings(), timeout=60) as server, pytest.raises(ServerFault, match=message):
        server.timeout = 1 if "sleep" in action else 60
        server.outputs(server.submit("voices", {}), "a call")
    assert printed in capfd.readouterr().err


@pytest.mark.slow
def test_it_times_the_decoder_beside_another_process(repository):
    times = dict(time_stages(Stages(repository("tiny-2.5")), runs=1))
    assert {"new voice", "decoder step, 1 at once", "s2mel", "vocoder", "decoder step, beside S2Mel"} < set(
        times
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tiny-2.5", "tiny-2.0"])
def test_weights_without_recordings_are_held_to_the_float32_network(
    kept, light_load, checkpoint, capfd, name
):
    assignment = kept(name, given=str(checkpoint(name)))
    sabotage(assignment.root, "bigvgan", VOCODER_IS_WRONG_ON_A_WORKER.replace("1.001", "1.01"))
    assert run_part("serving", assignment) == FAILED
    output = capfd.readouterr().out
    (failed,) = failures(output)
    assert re.fullmatch(r"bigvgan, \d calls under load against the float32 network", failed)
    assert re.search(r"ok +logits against the float32 network", output)


@pytest.mark.slow
def test_it_runs_whole_in_float16_with_little_more_than_torch(tmp_path):
    options = ["--engine=torch", "--precision=float16", "--device=cpu", "--exports-ahead=1"]
    options += ["--checkpoint tiny-2.0 depformer_tiny", f"--report={tmp_path}/report.txt"]
    result = gpu_check(*options, env=bare_environment(tmp_path))
    assert result.returncode == 0 and "0 of 8 parts failed" in result.stdout
    assert "end-to-end cost of float16" in result.stdout
    assert result.stdout.index("(depformer_tiny-torch-float16)") < result.stdout.index("float16 start")


@pytest.mark.slow
def test_it_passes_the_whole_load_in_float32(kept, tmp_path):
    options = ["--checkpoint=tiny-2.5", f"--work={kept('tiny-2.5').work}", f"--report={tmp_path}/report.txt"]
    result = gpu_check(*ONNX_FLOAT32, *options)
    assert result.returncode == 0 and "is not installed" not in result.stdout
    assert len(re.findall(r"ok +recorded \w+, under load against the recording", result.stdout)) == 7
