"""What the budget counts, and its command on a short talker. At full size it takes minutes."""

import math
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from indextts_export.graphs.graph import Axis, Graph, floats
from testkit.doubles import full_size
from testkit.doubles.full_size import Network
from tests.support.single_graphs import with_few_layers
from tools.gpu_budget import __main__ as command
from tools.gpu_budget import inductor, our_kernels, stages
from tools.gpu_budget.cards import H100, Kernels
from tools.gpu_budget.work import FRAMES

pytestmark = pytest.mark.heavy


class Layers(nn.Module):
    """Takes the place of the vocoder, and runs some layers between a cast and a sum."""

    def __init__(self, *layers):
        super().__init__()
        self.layers = nn.Sequential(*layers)

    def forward(self, mel):
        return self.layers(mel.transpose(1, 2)).transpose(1, 2) + 1


def count(*layers):
    axes = Axis("requests", (2, 1, 3), (1, 1, 8)), Axis("frames", (11, 5, 1), (1, 430, 1024))
    graph = Graph("bigvgan", ["bigvgan"], Layers(*layers).eval(), {"mel": floats(*axes, 16)}, ["audio"])
    return inductor.count(Network(graph, "float16"))


@pytest.mark.slow
def test_fused_work_is_one_kernel_that_moves_its_input_and_its_output():
    work = count(nn.Tanh(), nn.Sigmoid())
    assert (work.kernels, work.bytes_moved) == ({"fused": 1}, 2 * FRAMES * 16 * 4)


@pytest.mark.slow
def test_the_copies_that_cudnn_would_hide_are_counted():
    assert count(nn.Conv1d(16, 8, 3)).kernels == {"fused": 2, "convolution": 1}
    assert count(nn.Conv1d(16, 7, 3)).kernels["copy for cuDNN"] == 3


@pytest.mark.slow
def test_an_operator_whose_kernels_are_unknown_is_refused():
    class Sort(nn.Module):
        def forward(self, x):
            return torch.sort(x).values

    with pytest.raises(Exception, match="the kernels of sort have not been counted"):
        count(Sort())


@pytest.mark.parametrize("engine", command.ENGINES)
def test_a_decode_step_is_one_replay_and_synchronises_rarely(engine):
    launches = stages.decoder(engine)
    assert [launches.calls[graph] for graph in ("code_embedder", "gpt", "sampler")] == [1, 1, 1]
    assert launches.synchronisations <= 1 / 4 and sum(launches.calls.values()) < (
        14 if engine == "torch" else 17
    )


@pytest.mark.slow
def test_the_command_counts_a_decode_step_on_each_engine(monkeypatch, capsys):
    def networks(name, precision, engine):
        found = full_size.networks(name, precision, engine)
        short = with_few_layers(found["gpt"].graph)
        return found | {"gpt": Network(replace(short, network=short.network.to("meta")), precision)}

    budgets = command.budgets
    monkeypatch.setattr(command, "full_size", SimpleNamespace(networks=networks, int8_talker=lambda *_: None))
    monkeypatch.setattr(command, "budgets", lambda *arguments: budgets(*arguments)[:1])
    monkeypatch.setattr(command, "HOST_SECONDS_PER_CODE", math.inf)  # A test may not depend on a time.
    monkeypatch.setattr("sys.argv", ["gpu-budget"])

    # The simulation's costs are those of all the layers, so they, and nothing else, must be found wrong.
    with pytest.raises(SystemExit, match=r"over budget: Decode step on torch, drift of costs\.py$"):
        command.main()

    output = capsys.readouterr().out
    assert "9 projection_kernel, 2 split_attention_kernel" in output and "a real-time factor of" in output
    # A step reads each weight once, and the budget allows a tenth more.
    moved = re.findall(r"GB moved +(\S+) of (\S+)", output)
    assert len(moved) == 2 and all(float(found) > 0.8 * float(budget) for found, budget in moved)


def test_a_kernel_is_charged_for_its_occupancy_and_its_serial_work():
    narrow = [
        Kernels(1, 5120 * length, programs=20, rounds=math.ceil(length / 128)) for length in (256, 1000)
    ]
    assert [round(1e6 * H100.seconds([each])) for each in narrow] == [5, 13]
    assert H100.seconds([our_kernels.attention(1, 5120 * 1000, 1, 20, 1000)]) < 8e-6
    assert H100.seconds([Kernels(2, 2.5e9)]) == pytest.approx(1.005e-3)


def test_a_figure_over_its_budget_fails_the_command(monkeypatch, capsys):
    monkeypatch.setattr(stages, "host_seconds_per_code", lambda: 0.06e-3)
    monkeypatch.setattr(
        command, "full_size", SimpleNamespace(networks=lambda *_: {}, int8_talker=lambda *_: None)
    )
    monkeypatch.setattr(command, "budgets", lambda *_: [])
    monkeypatch.setattr("sys.argv", ["gpu-budget"])
    with pytest.raises(SystemExit, match="over budget: Host work"):
        command.main()
    assert "OVER" in capsys.readouterr().out
