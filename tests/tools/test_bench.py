"""Tests the benchmark's own arithmetic and drivers. Nothing here depends on how long anything takes."""

import json
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

from bench.compare.__main__ import compare
from bench.compare.contenders import TritonServer, without_triton
from bench.compare.flow_work import flow_work
from bench.compare.plain_torch import PlainDepformer, PlainEncoder
from bench.compare.report import STAGES, WHOLE, Report
from bench.compare.roofline import Roofline
from bench.standard import FIRST_AUDIO, Workload, voice
from indextts_export.checkpoint.tensor_file import TensorFile
from indextts_export.graphs.target import Target
from indextts_runtime.manifest.manifests import Manifest
from testkit.conformance.companions import assert_matches, request_of, row_of
from testkit.conformance.kit import recordings


@pytest.mark.slow
@pytest.mark.parametrize("start", [TritonServer, without_triton])
def test_both_ways_do_the_whole_workload(exported, request, monkeypatch, start):
    monkeypatch.chdir(request.config.rootpath)
    workload, samples = Workload(voice(), codes=50, steps=1), 172 * 256
    with closing(start("ours", exported("tiny-2.5"))) as contender:
        made, stages = contender.speak(workload)
        assert made == samples and set(STAGES) <= set(stages)
        assert contender.speak(replace(workload, clients=2))[0] == 2 * samples
        assert contender.speak(replace(workload, sentences=2))[0] in (2 * samples, 2 * samples + 4410)
        made, stages = contender.speak(replace(workload, streamed=True))
        assert made == samples and FIRST_AUDIO in stages
        assert contender.memory.take_peak() > 0.05


def test_plain_pytorch_does_the_companions_whole_work(checkpoint):
    case = recordings("flow_encoder")["len7"]
    encoder = PlainEncoder(TensorFile(checkpoint("flow_encoder") / "s3gen.safetensors"), Target())
    assert_matches({name: x[0] for name, x in encoder(request_of(row_of(case))).items()}, case)
    case = recordings("depformer_tiny")["none"]
    depformer = PlainDepformer(
        TensorFile(checkpoint("depformer_tiny") / "model.safetensors"), Target(), heads=2
    )
    assert_matches({"frame": depformer(request_of(row_of(case)), top_k=1)["frame"][0]}, case)


def test_speeds_are_compared_run_by_run_and_written(tmp_path):
    report = Report({"hardware": "A card"})
    rows = {WHOLE: {"peer": [80, 90], "fast": [20, 30]}, "whole at 9 steps, s": {"peer": [40, 45]}}
    report.figures |= rows | {"peak memory, GiB": {"peer": [6], "fast": [3]}, "talker, s": {"fast": [4, 5]}}
    fast = SimpleNamespace(name="fast", manifest=SimpleNamespace(s2mel=SimpleNamespace(steps=9)))

    compare(report, fast, [SimpleNamespace(name="peer")])
    report.write(tmp_path / "results")

    figures = json.loads((tmp_path / "results.json").read_bytes())["figures"]
    assert figures["times as fast as peer"] == {"fast": [4, 3]}
    assert figures["times as fast as peer at the same steps"] == {"fast": [2, 1.5]}
    assert figures["% of the memory of peer"] == {"fast": [50]}
    assert ">85 s<" in (tmp_path / "results.svg").read_text()


def test_the_flow_models_work_is_counted_by_the_branches_that_run(checkpoint, exported):
    exact = Manifest.load(exported("tiny-2.5"))
    fast = replace(exact, s2mel=replace(exact.s2mel, steps=9, guide_every=3))
    one, other = (
        Roofline(1, 1).least_seconds(checkpoint("tiny-2.5"), manifest) for manifest in (exact, fast)
    )
    assert other["s2mel"] / one["s2mel"] == pytest.approx(12 / 50)
    assert one["vocoder"] == other["vocoder"] > 0


def test_a_cached_prompt_leaves_a_long_voice_little_more_to_compute(checkpoint, exported):
    spec = Manifest.load(exported("tiny-2.5")).s2mel
    plain, cached = (flow_work(checkpoint("tiny-2.5"), replace(spec, prompt_every=n)) for n in (0, 1))
    assert plain["5 s voice, streamed"] > 2 * plain["5 s voice"] > 2 * cached["5 s voice"]
    assert 1 < cached["15 s voice"] / cached["5 s voice"] < plain["15 s voice"] / plain["5 s voice"]
    # Apart, the prompt's frames no longer attend to the target's.
    assert cached["15 s voice"] < cached["15 s voice"] + cached["once for a 15 s voice"] < plain["15 s voice"]
