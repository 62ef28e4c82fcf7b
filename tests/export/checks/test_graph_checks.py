"""One graph's checks, and the layers that it keeps in float32, on toy networks."""

import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from indextts_export.checks.mixed_precision import choose_float32_layers
from indextts_export.checks.reference import expected_results, offset_free_error, run
from indextts_export.checks.tolerances import TOLERANCES
from indextts_export.errors import ExportError, GraphError
from indextts_export.graphs.graph import Axis, Graph, floats
from indextts_export.graphs.target import Target
from indextts_export.networks.attention import attend
from indextts_export.networks.codec import CodecSize, QuantizerNearTies, ReferenceQuantizer
from indextts_export.networks.layers import TimeConv
from indextts_export.passes import int8
from indextts_export.repository.checked_graph import write_graph
from indextts_runtime.engines.self_check import relative_error

pytestmark = pytest.mark.heavy

HALF, INT8 = Target("torch", "float16"), Target(preset="int8")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def graph_of(network, width=8, **options):
    axes = Axis("batch", (2, 1, 3), (1, 1, 3)), Axis("time", (5, 4, 40), (1, 5, 40))
    network = network.eval().requires_grad_(False)
    return Graph("toy", ["model"], network, {"x": floats(*axes, width)}, ["y"], **options)


def chain(count=4, width=8):
    network = nn.Sequential(*(nn.Linear(width, width, bias=False) for _ in range(count)))
    return network.requires_grad_(False)


class Mean(nn.Module):
    def forward(self, x):
        return x.sum(1) / x.shape[1]


class MeanOfTheTracedLength(nn.Module):
    def forward(self, x):
        return x.sum(1) / (5 if torch.compiler.is_exporting() else x.shape[1])


@pytest.mark.parametrize("engine", ["onnxruntime", "tensorrt", "torch"])
def test_the_check_catches_a_length_baked_into_a_graph(tmp_path, engine):
    assert write_graph(graph_of(Mean()), Target(engine), tmp_path)[1] < 1e-6
    assert not any(__file__.encode() in path.read_bytes() for path in tmp_path.rglob("toy*"))
    with pytest.raises(GraphError, match="graph 'toy' differs from its network"):
        write_graph(graph_of(MeanOfTheTracedLength()), Target(engine), tmp_path)


@pytest.mark.parametrize("form", int8.FORMS)
def test_each_form_of_int8_rounds_a_little_and_saves_memory(tmp_path, form):
    network = nn.Sequential(nn.Linear(8, 200), nn.Linear(200, 200))
    network.int8_form = form
    spec, error = write_graph(choose_float32_layers(graph_of(network), INT8), INT8, tmp_path)
    assert 1e-3 < error < 0.02
    assert spec.weight_bytes < sum(weight.nbytes for weight in network.parameters()) / 2


def test_layers_that_overflow_float16_stay_wide_in_it_and_not_in_bfloat16(tmp_path):
    network = chain()
    network[1].weight *= 2.0**17
    network[2].weight /= 2.0**17
    spec, error = write_graph(choose_float32_layers(graph_of(network), HALF), HALF, tmp_path)
    assert spec.float32_layers == {"1": "range", "2": "range"} and 1e-5 < error < 2e-3
    assert spec.weight_bytes == 64 * (2 + 4 + 4 + 2)
    assert choose_float32_layers(graph_of(network), Target("torch", "bfloat16")).float32_layers == {}


def test_a_peak_that_only_the_rest_of_the_rehearsal_met_counts_too():
    assert choose_float32_layers(graph_of(chain(), peaks={"3": 2e4}), HALF).float32_layers == {"3": "range"}


@pytest.mark.parametrize("form", int8.FORMS)
@pytest.mark.parametrize("place", [1, 4, 6])
def test_only_the_layer_that_reads_an_outlier_channel_is_kept_from_int8(form, place):
    network = chain(7, width=64)
    network.int8_form = form
    network[place - 1].weight[5] *= 1000
    network[place].weight[:, 5] /= 1000
    assert choose_float32_layers(graph_of(network, 64), INT8).float32_layers == {str(place): "accuracy"}


class WithAnOutlierInLongInputs(nn.Module):
    int8_form = "blockwise"

    def __init__(self):
        super().__init__()
        self.plain, self.late = chain(4, width=64), chain(2, width=64)
        self.late[0].weight[5] *= 1000
        self.late[1].weight[:, 5] /= 1000

    def forward(self, x):
        is_late = torch.arange(x.shape[1])[:, None] >= 10
        return self.plain(x) + self.late(x) * is_late


def test_a_layer_that_harms_only_a_later_input_is_still_the_only_one_kept():
    graph = graph_of(WithAnOutlierInLongInputs(), 64)
    assert choose_float32_layers(graph, INT8).float32_layers == {"late.1": "accuracy"}


class Cancelling(nn.Module):
    """Its result is what is left of a large sum, so it amplifies the rounding of that sum."""

    def __init__(self, offset):
        super().__init__()
        self.layer, self.offset = nn.Linear(8, 8), offset
        nn.init.constant_(self.layer.bias, offset)

    def forward(self, x):
        return self.layer(x) - self.offset


def test_rounding_that_costs_a_tenth_is_not_accepted_and_does_not_widen_the_limit(tmp_path):
    graph = graph_of(Cancelling(300))
    spec, error = write_graph(choose_float32_layers(graph, HALF), HALF, tmp_path)
    assert spec.float32_layers == {"layer": "accuracy"}
    assert error < 1e-3 and spec.tolerance == TOLERANCES["float16"].graph < 0.02


def test_an_engine_that_rounds_worse_than_was_foreseen_gets_float32_layers(tmp_path, capsys):
    spec, error = write_graph(graph_of(Cancelling(300)), HALF, tmp_path)
    assert spec.float32_layers == {"layer": "accuracy"} and error < 1e-3
    assert "again in float32" in capsys.readouterr().out


def test_a_sound_export_is_not_refused_for_the_rounding_of_float32(tmp_path):
    spec, error = write_graph(graph_of(Cancelling(1e4)), Target(), tmp_path)
    assert 2e-4 < error < spec.tolerance < 0.03


class NormAfterAnOffset(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.norm = nn.Linear(256, 256), nn.LayerNorm(256)
        nn.init.constant_(self.layer.bias, 1000)

    def forward(self, x):
        return self.norm(x + self.layer(x))


def test_a_norm_ignores_an_offset_that_all_channels_share(tmp_path):
    assert write_graph(graph_of(NormAfterAnOffset(), 256), Target(), tmp_path)[1] < 1e-4


FLUSHES = """
import pickle, sys
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from indextts_runtime.engines.onnx_cpu import OnnxCpu
x = np.full((3, 40, 8), 2e-38, np.float32)
engine = OnnxCpu(2).open(*pickle.load(sys.stdin.buffer))
print(ThreadPoolExecutor().submit(engine.run, {"x": x}).result()["y"].view(np.int32).max())
np.finfo(np.float64)
"""


def test_a_worker_thread_computes_with_no_subnormal_numbers(tmp_path):
    """In a process of its own, as a thread keeps the setting once anything has made it."""
    network = chain(1)
    network[0].weight[:] = 0.01
    spec, _ = write_graph(graph_of(network), Target(), tmp_path)
    graph = pickle.dumps((tmp_path / spec.path, spec))
    assert (
        int(subprocess.check_output([sys.executable, "-Werror::UserWarning", "-c", FLUSHES], input=graph))
        == 0
    )


def test_convolutions_are_left_plain_where_winograds_method_rounds_too_much(tmp_path, capsys):
    """A click in a channel that only the last tap reads, in the one frame that that tap never sees."""
    network = nn.Sequential(TimeConv(96, 96, 7)).requires_grad_(False)
    network[0].weight[:, 0, :-1] = 0
    x = np.random.default_rng(0).standard_normal((1, 20, 96), np.float32)
    x[0, 3, 0] = 1e6
    graph = graph_of(network, 96, cpu_kernels=True, rehearsed=[{"x": x}])
    graph = replace(
        graph, inputs={"x": floats(Axis("b", (2, 1, 3), (1, 1, 3)), Axis("t", (9, 8, 20), (7, 9, 40)), 96)}
    )
    assert write_graph(graph, Target(), tmp_path)[1] < 1e-5
    assert "without Winograd" in capsys.readouterr().out


def test_damaged_weights_are_named_as_such(tmp_path):
    network = chain()
    network[2].weight[0, 0] = torch.nan
    with pytest.raises(ExportError, match=r"weights are damaged\. Download the checkpoint again"):
        write_graph(graph_of(network), Target(), tmp_path)


def test_the_quantiser_may_break_a_near_tie_either_way_but_not_pick_another_entry():
    quantizer = ReferenceQuantizer(CodecSize(8, 20, 8, 8, 8, 1)).requires_grad_(False)
    entries = quantizer.codebook.entries.weight
    entries[1::2] = 2 * entries[::2]
    graph = replace(
        graph_of(quantizer, near_ties=QuantizerNearTies(quantizer)), outputs=["codes", "semantic"]
    )
    expected, codes = expected_results(graph)[0][1].outputs["semantic"], run(graph, quantizer)[1]["codes"]

    def error_of(picks):
        return relative_error(quantizer.codebook(torch.from_numpy(picks)).numpy(), expected)

    assert error_of(codes) < 1e-6 and error_of(codes ^ 1) < 1e-6
    codes[0, 0] ^= 2
    assert error_of(codes) > 0.01


@pytest.mark.parametrize("score", [1e6, -1e6, 1e30, -1e30])
def test_a_hidden_key_is_hidden_whatever_the_scores(score):
    value, zeros = torch.randn(1, 1, 4, 1), torch.zeros(1, 1, 4, 1)
    bias, visible = torch.tensor([score] * 3 + [abs(score) * 2]), torch.tensor([[True, True, True, False]])
    torch.testing.assert_close(
        attend(zeros, zeros, value, bias, visible), value[0, :, :3].mean().expand(1, 4, 1)
    )


def test_an_offset_of_the_logits_hides_no_error():
    logits = np.random.default_rng(0).standard_normal((4, 500))
    assert offset_free_error(1.1 * logits - 100, logits - 100) == pytest.approx(0.1)
