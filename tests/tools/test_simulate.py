"""The simulated card keeps its rules, its costs are the networks', and the real server runs on it."""

import asyncio
import time

import pytest
import torch

from bench.compare.flow_work import count_flops
from indextts_client import Client, Speech
from indextts_export.graphs.graph import named
from testkit.doubles import full_size
from tests.support.make import run_make
from tools.gpu_budget import costs
from tools.gpu_budget.cards import H100
from tools.gpu_budget.work import SHAPES
from tools.simulate import measures
from tools.simulate.server import simulated_server
from tools.simulate.setup import Setup, scales_of
from tools.simulate.timeline import Timeline

DECODER, S2MEL, VOCODER = range(3)
REPORT = """\
 0:10 tiny-2.5-torch-float16 timing
 0:11          decoder step, 1 at once                   0.10 ms
 1:10 full-2.5-torch-float16 timing
 1:11          decoder step, 1 at once                   2.00 ms
 1:12          s2mel                                    75.00 ms
 1:13          vocoder                                   9.00 ms
"""


@pytest.mark.parametrize(
    ("has_mps", "others", "seconds"),
    [
        (False, [], 1),
        (False, [S2MEL], 2 / 0.95),
        (False, [S2MEL, VOCODER], 3 / 0.95),
        (True, [S2MEL, VOCODER], 1.25),
    ],
)
def test_processes_share_one_card(tmp_path, monkeypatch, has_mps, others, seconds):
    now = [100.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: now.__setitem__(0, now[0] + seconds + 1.1e-4))
    for process in others:
        Timeline(tmp_path / "card", has_mps).queue(process, 50, fill=0.7)
    (decoder := Timeline(tmp_path / "card", has_mps)).queue(DECODER, 1, fill=0.4)
    assert now[0] == 100, "queuing does not wait"
    decoder.wait(DECODER)
    assert now[0] - 100 == pytest.approx(seconds, abs=1e-3) == decoder.busy_seconds()


def test_a_reports_measured_times_take_the_place_of_the_estimates(tmp_path):
    (report := tmp_path / "report.txt").write_text(REPORT)
    scales = scales_of(report, H100)
    assert 25 * scales["flow_step"] * H100.seconds(costs.STANDARD_COSTS["flow_step"]) == pytest.approx(0.075)
    assert scales["gpt"] * H100.seconds(costs.decode_step(1, 64, 64)) == pytest.approx(0.002)
    report.write_text(REPORT.replace("full-", "tiny-"))
    with pytest.raises(ValueError, match="has no time for"):
        scales_of(report, H100)


@pytest.mark.slow
def test_the_costs_have_the_networks_own_operations_and_weights():
    networks = full_size.networks("full-2.5", "float16", "torch")
    for name in ("flow_step", "bigvgan"):
        graph, types = networks[name].graph, networks[name].types
        inputs = [
            torch.empty(
                [SHAPES[name].get(axis, axis) for axis in named(each.shape)], dtype=types[key], device="meta"
            )
            for key, each in graph.inputs.items()
        ]
        operations = sum(kernels.operations for kernels in costs.STANDARD_COSTS[name])
        assert count_flops(graph.network, *inputs) == pytest.approx(operations, rel=0.01)
    for is_int8, talker in enumerate([networks["gpt"], full_size.int8_talker("full-2.5", "float16")]):
        moved = sum(kernels.bytes for kernels in costs.decode_step(1, 1, 1, is_int8))
        assert sum(talker.weights) == pytest.approx(moved, rel=0.01)


@pytest.mark.slow
def test_the_real_server_runs_on_it_and_every_measure_gives_figures(monkeypatch):
    monkeypatch.setattr(measures, "RUNS", 2)
    monkeypatch.setattr(measures, "CALLERS", 4)
    monkeypatch.setattr(measures, "TURNS", 3)
    monkeypatch.setattr(measures, "PATIENCE_SECONDS", 2)
    with (
        simulated_server(Setup("h100", has_mps=True), "fastest") as simulated,
        Client(simulated.server.grpc) as client,
    ):
        client.speak(measures.TEXT, **measures.STANDARD)
        before = simulated.card.busy_seconds()
        speech = Speech.join(client.stream(measures.TEXT, cuts="35", **measures.STANDARD))
        assert len(speech.samples) == 430 * 256
        # The card's time is no matter of the host's.
        assert 0.1 < simulated.card.busy_seconds() - before < 0.13
        for measure in (
            measures.lone,
            measures.host,
            measures.scene,
            measures.throughput,
            measures.overload,
            measures.arrivals,
        ):
            assert all(any(map(str.isdigit, row)) for row in asyncio.run(measure(simulated, 1)).values())


@pytest.mark.slow
def test_make_simulate_labels_each_figure():
    output = run_make("simulate", "OPTIONS=--card small --no-mps --measure arrivals --seconds 1")
    (row,) = (line for line in output.splitlines() if "first audio" in line)
    assert "simulated 12 GB card" in output and row.split()[0] == "simulated"
