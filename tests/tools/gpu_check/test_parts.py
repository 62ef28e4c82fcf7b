"""Each part passes a sound export, and fails a faulty one for the right reason.

A part also fails when the check itself breaks, so every test of a failure names the verdicts that failed.
"""

import re
from dataclasses import replace

import numpy as np
import pytest

from indextts_runtime.manifest.manifests import Manifest
from indextts_runtime.preflight.records import record_pass
from testkit.conformance.kit import load_cases, recordings
from testkit.conformance.stages import Stages
from tests.tools.gpu_check import faults
from tools.gpu_check import workload
from tools.gpu_check.part_process import run_part
from tools.gpu_check.parts import stages
from tools.gpu_check.parts.timing import time_stages
from tools.gpu_check.verdicts import FAILED, PASSED


def failures(output):
    """Returns the finding of each failed verdict, by its subject."""
    return dict(re.findall(r"^FAILED +(.*?): (.*)", output, re.MULTILINE))


@pytest.fixture
def light_load(monkeypatch):
    """Leaves one recorded case, and cuts the other requests short. test_command.py sends the whole load."""
    whole_load = workload.mixed_requests
    short = {"text": workload.SHORT, "max_mel_tokens": 8, "diffusion_steps": 2}

    def light_requests(*arguments):
        requests = whole_load(*arguments)
        recorded = [request for request in requests if request.name == "recorded plain"]
        others = [request for request in requests if not request.case]
        return recorded + [replace(request, values=request.values | short) for request in others]

    monkeypatch.setattr(workload, "mixed_requests", light_requests)
    monkeypatch.setattr(stages, "load_cases", lambda name: {"plain": load_cases(name)["plain"]})


@pytest.mark.slow
def test_serving_passes_a_sound_engine_in_float16(assign, light_load, capfd):
    """TensorRT's graphs are standard ONNX, so ONNX Runtime serves them here."""
    assignment = assign("tiny-2.5", "tensorrt", "float16")
    replace(Manifest.load(assignment.root), engine="onnxruntime").save(assignment.root)
    assert run_part("serving", assignment) == PASSED
    output = capfd.readouterr().out
    assert "is not installed" not in output and re.search(r"ok +recorded plain, codes", output)


@pytest.mark.slow
def test_serving_finds_faults_that_show_only_in_a_batch_or_on_a_worker_thread(assign, light_load, capfd):
    assignment = assign("tiny-2.5")
    faults.plant(assignment.root, "s2mel", faults.scale_later_rows_of_a_flow_step)
    faults.plant(assignment.root, "gpt_decoder", faults.shorten_the_kv_cache_in_a_batch)
    faults.plant(assignment.root, "bigvgan", faults.amplify_on_a_worker_thread, 1.001)
    assert run_part("serving", assignment) == FAILED
    failed = failures(capfd.readouterr().out)
    assert "serving" not in failed, "the part broke off"
    assert [subject.partition(",")[0] for subject in failed if "in batches" in subject] == ["s2mel"]
    assert "bigvgan against the recordings" in failed
    assert any(subject.endswith(", codes") for subject in failed)


def test_wrong_weights_fail_at_the_start_and_stage_by_stage(assign, light_load, capfd):
    assignment = assign("tiny-2.5")
    record_pass(assignment.open())  # An earlier verdict must not spare the export its check.
    weights = assignment.root / "bigvgan/1/bigvgan.onnx.data"
    (np.fromfile(weights, np.float32) * np.float32(1.001)).tofile(weights)

    assert run_part("start", assignment) == FAILED
    assert "graph 'bigvgan' gives wrong results" in failures(capfd.readouterr().out)["start"]

    assert run_part("stages", assignment) == FAILED
    output = capfd.readouterr().out
    assert set(failures(output)) == {"plain, stage by stage", "plain, chained"}
    assert set(re.findall(r"over its limit: (\S+)", output)) == {"waveform"}
    assert re.search(r"ok +logits of 5 sequences at once", output)


@pytest.mark.slow
def test_a_companion_fails_the_recordings_of_other_weights(assign, capfd):
    assignment = assign("depformer_tiny")
    other = replace(assignment, build=replace(assignment.build, checkpoint="depformer_tiny_8step"))
    assignment.root.rename(other.root)
    assert run_part("serving", other) == FAILED
    failed = failures(capfd.readouterr().out)
    assert set(failed) == set(recordings("depformer_tiny_8step"))
    assert all(finding.startswith(("the codes differ", "it differs by")) for finding in failed.values())


@pytest.mark.slow
def test_weights_without_recordings_are_held_to_the_float32_network(assign, light_load, capfd):
    assignment = assign("tiny-2.0", by_path=True)
    faults.plant(assignment.root, "bigvgan", faults.amplify_on_a_worker_thread, 1.01)
    assert run_part("serving", assignment) == FAILED
    output = capfd.readouterr().out
    (failed,) = failures(output)
    assert re.fullmatch(r"bigvgan, \d calls under load against the float32 network", failed)
    assert re.search(r"ok +logits against the float32 network", output)


@pytest.mark.slow
def test_timing_covers_each_stage_and_the_decoder_beside_another_process(repository):
    times = dict(time_stages(Stages(repository("tiny-2.5")), runs=1))
    expected = {"new voice", "decoder step, 1 at once", "s2mel", "vocoder", "decoder step, beside S2Mel"}
    assert expected < set(times)
