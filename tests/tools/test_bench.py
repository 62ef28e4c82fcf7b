"""Tests the benchmarks' arithmetic, and runs each in a small form. Nothing depends on how long they take."""

import json
import re
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

from bench.aligner.__main__ import align, measure_made_speech
from bench.aligner.utterance import Utterance
from bench.compare import live, speech
from bench.compare.contenders import TritonServer, without_triton
from bench.compare.flow_work import flow_work
from bench.compare.plain_torch import PlainDepformer, PlainEncoder
from bench.compare.report import STAGES, WHOLE, Report
from bench.compare.roofline import Roofline
from bench.metrics import read_totals
from bench.standard import FIRST_AUDIO, Workload, voice
from indextts_export.checkpoint.tensor_file import TensorFile
from indextts_export.graphs.target import Target
from indextts_runtime.aligner.listener import Listener
from indextts_runtime.audio.decode import decode
from indextts_runtime.manifest.manifests import Manifest, OptionalManifest
from indextts_runtime.repository.parts import OptionalPart
from indextts_runtime.settings import Settings
from testkit import exports
from testkit.conformance.companions import assert_matches, request_of, row_of
from testkit.conformance.kit import recordings
from testkit.hub_models import model_folder
from testkit.paths import CHECKOUT
from tests.support.make import run_make, workspace


@pytest.mark.slow
@pytest.mark.parametrize("start", [TritonServer, without_triton])
def test_both_ways_do_the_whole_workload(exported, request, monkeypatch, start):
    monkeypatch.chdir(request.config.rootpath)
    workload, samples = Workload(voice(seconds=1), codes=50, steps=1), 172 * 256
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

    speech.add_ratios(report, fast, [SimpleNamespace(name="peer")])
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


def rows_of(table):
    cells = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines() if "|" in line)
    return {row[0]: row[1:] for row in cells}


@pytest.mark.slow
def test_make_bench_times_speech_and_a_companion(exported, tmp_path):
    shared = {
        "checkpoint-onnxruntime-float32": "pocket",
        "chatterbox-onnxruntime-float32-exact": "flow_encoder",
    }
    folder = workspace(tmp_path, {f"bench/{place}": exported(name) for place, name in shared.items()})
    options = "--checkpoint pocket/checkpoint --models indextts chatterbox --presets exact --peers --runs 1"
    output = run_make("bench", f"OPTIONS={options} --streamed --loaded", folder=folder)

    figures = json.loads((folder / "build/bench/results.json").read_bytes())["figures"]
    rows = [WHOLE, "s2mel, % of the limit", "talker's codes per second, 8 at once"]
    assert all(figures[row]["exact"][0] > 0 for row in [*rows, "flow encoder, one request, ms"])
    assert set(figures) < set(rows_of(output)) and "Exporting" not in output


@pytest.mark.slow
def test_the_benchmarks_other_workloads_in_a_small_form(exported, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in {"MOST_LISTENERS": 2, "UTTERANCES": 1, "STAGGER_SECONDS": 0}.items():
        monkeypatch.setattr(live, name, value)
    root = exported("pocket")
    report, workload = Report({}), Workload(voice(seconds=1), "Good morning.", codes=10, steps=1)

    with closing(TritonServer("exact", root, live.ADMIT_ALL)) as server:
        report.add(WHOLE, "exact", server.time(workload).seconds)
        report.add(speech.MEMORY_OF_ALL, "exact", server.memory.take_peak())
        speech.time_stream(report, server, workload)
        speech.time_long_voice(report, server, workload)
        speech.time_load(report, server, workload, clients=[2])
        live.time_live_streams(report, server, workload)
        assert read_totals(server.metrics)["indextts_stream_capacity", "tts_stream", ""] == 128

    assert report.median("live streams with no listener dry", "exact") in (0, 1, 2)
    rows = ["first audio, s", "15 s voice, s", "speech per second, 2 clients"]
    assert all(report.median(row, "exact") > 0 for row in [*rows, "first audio at that load, median, s"])


@pytest.mark.slow
def test_make_bench_overhead(exported, tmp_path):
    folder = workspace(tmp_path, {"bench/tiny-2.5-onnxruntime-float32": exported("tiny-2.5")})
    output = run_make("bench-overhead", "OPTIONS=--runs=1", folder=folder)
    whole, in_engines, _ = map(float, re.findall(r"(\S+)  \(", output))
    assert whole > in_engines > 0


@pytest.mark.slow
def test_make_bench_stream(exported):
    output = run_make("bench-stream", f"REPOSITORY={exported('pocket')}", "OPTIONS=--runs=1")
    whole, streamed = (
        re.search(rf"^{name}: (.*)", output, re.MULTILINE)[1] for name in ("tts", "tts_stream")
    )
    assert whole.count(" s at ") == 1 < streamed.count(" s at ") and "CPU time" in output


@pytest.mark.slow
def test_make_bench_reply(exported):
    rows = rows_of(run_make("bench-reply", f"REPOSITORY={exported('pocket')}", "OPTIONS=--runs=1"))
    assert all(float(rows[form][0]) > 0 for form in ("whole text", "whole sentences", "streamed"))


@pytest.mark.slow
def test_make_bench_scene(exported):
    output = run_make("bench-scene", f"REPOSITORY={exported('pocket')}", "OPTIONS=--runs=1 --turns=2")
    assert "A scene of 2 turns" in output and output.count("times as long") == 2


@pytest.mark.heavy
def test_make_bench_text():
    rows = rows_of(run_make("bench-text", "OPTIONS=--languages en --characters 200 --tries 5"))
    assert list(rows) == ["Language", "---", "en"] and len(rows["en"]) == 3


@pytest.mark.slow
def test_make_bench_text_times_a_short_text_beside_the_slowest(exported):
    options = f"--languages en --characters 200 --tries 0 --split --repository {exported('tiny-2.5')}"
    assert re.search(r"a short text took \d+\.\d\d s at most", run_make("bench-text", f"OPTIONS={options}"))


@pytest.mark.slow
def test_make_bench_aligner_compares_a_recordings_times_with_another_aligners(exported):
    """Its own speech needs the `pocket` extra, so the next test has that part."""
    files = ["config.json", "model.safetensors", "preprocessor_config.json", "tokenizer_config.json"]
    model_folder("facebook/wav2vec2-base-960h", *files, "vocab.json")
    options = "OPTIONS=--languages --recordings pocket/voices/ljspeech.wav"
    output = run_make("bench-aligner", f"REPOSITORY={exports.with_aligner(exported('pocket'))}", options)
    words, median = re.search(
        r"0 flagged, against wav2vec 2.0: (\d+) words, median (\d+) ms", output
    ).groups()
    assert int(words) == 12 and int(median) < 150


@pytest.mark.slow
def test_the_aligners_benchmark_flags_the_faults_that_it_makes(exported, capsys):
    root = exports.with_aligner(exported("pocket"))
    listener = Listener(OptionalPart(root, OptionalManifest.load(root, "aligner"), Settings(threads=1)))
    text = "The weather was mild that afternoon, so we walked along the shore."
    audio = decode((CHECKOUT / "pocket/voices/ljspeech.wav").read_bytes(), "clip").samples
    utterance = Utterance("en", text.split(), audio, align(listener, audio, text, "en")["times"])

    measure_made_speech(listener, [utterance], with_faults=True)

    assert "flagged of 1: 0 good, 1 cut out, 1 repeated, 1 silenced" in capsys.readouterr().out
