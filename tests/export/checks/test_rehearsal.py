"""What export learns from speaking a sentence with the checkpoint's own weights."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from indextts_export.checks import calibration
from indextts_export.checks.calibration import Calibration
from indextts_export.checks.network_device import NetworkDevice
from indextts_export.checks.rehearsal import LEAST_CODES, Rehearsal
from indextts_export.checks.tolerances import TOLERANCES
from indextts_export.errors import ExportError
from indextts_export.graphs.target import Target
from indextts_runtime.engines.self_check import load_reference_cases
from indextts_runtime.manifest.manifests import Manifest
from testkit.conformance.kit import error
from tests.support.single_graphs import graphs_of


@pytest.fixture
def stage(exported):
    """A rehearsal of `tiny-2.5` whose networks a test may change."""
    root = exported("tiny-2.5")
    graphs = list(graphs_of("tiny-2.5").values())
    networks = {graph.name: graph.network for graph in graphs}
    rehearsal = Rehearsal(root, Manifest.load(root), [0, 50, 60, 70, 1], 0)
    return SimpleNamespace(
        rehearsal=rehearsal, graphs=graphs, networks=networks, device=NetworkDevice(networks.__getitem__)
    )


def test_the_stored_checks_are_the_activations_of_the_sample_voice(exported):
    root = exported("tiny-2.5")
    graphs = Manifest.load(root).graphs
    checks = {name: load_reference_cases(root / spec.path, spec) for name, spec in graphs.items()}

    def feeds(source, output, target, name):
        return error(checks[target][0].inputs[name], checks[source][0].outputs[output]) < 1e-5

    assert feeds("semantic_encoder", "w2v_features", "emotion_encoder", "w2v_features")
    assert feeds("emotion_encoder", "emotion", "prompt_embedder", "emotion")
    assert feeds("style_encoder", "style", "flow_context", "style")
    assert not checks["semantic_encoder"][0].inputs["w2v_mask"].all()
    assert checks["flow_step"][0].inputs["padding"].any() and len(checks["gpt"][-1].inputs["rows"]) == 2
    assert {spec.tolerance for spec in graphs.values()} == {1e-3}


def test_an_exact_export_costs_only_rounding(exported):
    cost = Manifest.load(exported("tiny-2.5")).cost
    assert cost.keys() >= {"logits", "mel", "waveform"} and all(0 < figure < 1e-5 for figure in cost.values())


@pytest.mark.slow
def test_an_engine_that_is_slightly_wrong_fails_end_to_end(stage):
    fitted = Calibration(stage.rehearsal, stage.graphs, Target())
    assert max(fitted.check_engine(stage.device).values()) == 0

    def wrong(name):
        network = stage.networks[name]
        return (lambda *inputs: 1.003 * network(*inputs)) if name == "bigvgan" else network

    with pytest.raises(ExportError, match=r"spectrum by 3\.0e-03, and may by 1\.0e-03"):
        fitted.check_engine(NetworkDevice(wrong))


@pytest.mark.slow
def test_errors_that_add_up_to_too_much_widen_the_graphs_that_cause_them(stage, monkeypatch):
    target = Target(preset="int8")
    strict = replace(TOLERANCES["int8"], end_to_end=0.008)
    monkeypatch.setattr(calibration, "tolerances_of", lambda _: strict)
    fitted = Calibration(stage.rehearsal, stage.graphs, target)

    cost = fitted.fit_precision()

    assert 0 < cost["logits"] <= 0.008 and cost["mel"] <= 0.008
    assert next(graph for graph in fitted.graphs if graph.name == "gpt").float32_layers


def test_a_talker_that_stops_at_once_still_gives_speech_to_check(stage):
    head = stage.networks["gpt"].head
    head.bias = torch.nn.Parameter(head.bias.clone(), requires_grad=False)
    head.bias[stage.rehearsal.manifest.talker.stop_code] = 1e4
    performance = stage.rehearsal.perform(stage.device)
    assert len(performance.codes) == LEAST_CODES and np.abs(performance.waveform).max() > 0.01
