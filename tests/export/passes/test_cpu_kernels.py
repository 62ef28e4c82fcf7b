"""Our CPU kernels against torch, in ONNX Runtime, in each build that this processor can run."""

import numpy as np
import onnxruntime
import pytest
import torch
from onnxscript import ir
from torch import nn

from indextts_export import cpu_kernels
from indextts_export.networks.bigvgan import AntiAliasedSnake
from indextts_export.passes import int8
from indextts_export.passes.kernel_rewrites import use_kernels
from indextts_export.passes.lowering import KernelSnake
from indextts_runtime.engines.host_cpu import instruction_set
from indextts_runtime.engines.onnx_cpu import session_options
from indextts_runtime.kernels.operators import full_attention
from testkit.conformance.kit import error

X86 = ["sse4", "avx2", "avx512"]
BEST = instruction_set()
BUILDS = X86[: X86.index(BEST) + 1] if BEST in X86 else [BEST]
ROWS = [1, 2, 3, 4, 5, 6, 7, 13, 200]  # These take every shape of tile, and more than one task.


@pytest.fixture(params=BUILDS)
def run(request):
    """Gives a function that makes a function of a graph, with kernels in place of its nodes."""
    torch.manual_seed(0)

    def open_graph(graph):
        use_kernels(graph)
        options = session_options(threads=2)
        options.register_custom_ops_library(str(cpu_kernels.library_folder() / f"kernels-{request.param}.so"))
        model = ir.to_proto(ir.Model(graph, ir_version=10)).SerializeToString()
        session = onnxruntime.InferenceSession(model, options)
        names = [value.name for value in graph.inputs]
        return lambda *inputs: session.run(None, {n: x.numpy() for n, x in zip(names, inputs, strict=True)})

    with torch.no_grad():
        yield open_graph


def graph_of(kind, weights, attributes=None, inputs=(ir.DataType.FLOAT,), domain=""):
    given = [ir.val(f"x{number}", dtype) for number, dtype in enumerate(inputs)]
    fixed = [ir.val(f"w{n}", const_value=ir.tensor(np.array(x.detach()))) for n, x in enumerate(weights)]
    outputs = [ir.val("y", ir.DataType.FLOAT)]
    node = ir.node(kind, given + fixed, attributes, domain=domain, outputs=outputs, name="node")
    return ir.Graph(given, outputs[:1], nodes=[node], initializers=fixed, opset_imports={"": 24})


def convolution_graph(layer):
    attributes = {"dilations": layer.dilation, "pads": 2 * layer.padding, "strides": layer.stride}
    kind = "ConvTranspose" if layer.transposed else "Conv"
    return graph_of(kind, layer.parameters(), attributes | {"group": layer.groups})


def kernels_in(graph):
    return [node.op_type for node in graph if node.domain == cpu_kernels.DOMAIN]


@pytest.mark.parametrize(("depth", "columns"), [(1, 1), (40, 24), (300, 83), (600, 160)])
def test_a_linear_layer_is_right_and_a_row_does_not_depend_on_the_others(run, depth, columns):
    layer = nn.Linear(depth, columns)
    graph = graph_of("Gemm", layer.parameters(), {"transB": 1})
    linear, x = run(graph), torch.randn(max(ROWS), depth)
    (whole,) = linear(x)
    assert kernels_in(graph) == ["Linear"] and "w0" not in graph.initializers
    assert error(whole, layer(x).numpy()) < 1e-6
    for rows in ROWS:
        np.testing.assert_array_equal(linear(x[:rows])[0], whole[:rows])


@pytest.mark.parametrize(("depth", "columns"), [(40, 24), (200, 83), (256, 128)])
def test_a_blockwise_int8_layer_rounds_as_its_simulation_does(run, depth, columns):
    plain = nn.Linear(depth, columns, bias=False)
    layer, simulated = (int8.BlockwiseLinear(plain, simulate) for simulate in (False, True))
    linear, x = run(graph_of("MatMulNBits", [layer.weight, layer.scales])), torch.randn(max(ROWS), depth)
    x[1] = 0
    x[2, 0] = 1e4
    (whole,) = linear(x)
    assert max(map(error, whole[2:], simulated(x).numpy()[2:])) < 1e-3 and not whole[1].any()
    assert error(whole, simulated(x).numpy()) < 1e-5
    for rows in ROWS:
        np.testing.assert_array_equal(linear(x[:rows])[0], whole[:rows])


@pytest.mark.parametrize("width", [5, 40, 64])
def test_rows_are_quantised_as_the_plain_graph_does_it(run, width):
    given = ir.val("x", ir.DataType.FLOAT)
    outputs = [ir.val("bytes", ir.DataType.UINT8), ir.val("peaks", ir.DataType.FLOAT)]
    node = ir.node("QuantizeRows", [given], domain=cpu_kernels.DOMAIN, outputs=outputs)
    x = torch.randn(2, 35, width) * torch.rand(2, 35, 1) * 100
    x[0, 0] = 0
    quantized, peaks = run(ir.Graph([given], outputs, nodes=[node], opset_imports={"": 24}))(x)
    expected_peaks = x.abs().amax(-1, keepdim=True) + int8.TINY
    np.testing.assert_array_equal(peaks, expected_peaks)
    step = torch.tensor([1 / int8.INT8_MAX])
    np.testing.assert_array_equal(quantized, (x / expected_peaks / step).round() + int8.ZERO_POINT)


@pytest.mark.parametrize("taps", [1, 3, 4, 5, 7, 11, 16])
@pytest.mark.parametrize(("dilation", "padded"), [(1, True), (1, False), (3, True), (5, False)])
def test_a_convolution_is_right_at_every_filling_of_its_last_tile(run, taps, dilation, padded):
    margin = dilation * (taps // 2)
    layer = nn.Conv1d(24, 37, taps, padding=margin * padded, dilation=dilation, bias=padded)
    graph = convolution_graph(layer)
    convolve = run(graph)
    assert len(kernels_in(graph)) == 1
    for length in range(1, 24):
        x = torch.randn(1 + length % 2, 24, length + (0 if padded else 2 * margin))
        assert error(convolve(x)[0], layer(x).numpy()) < 1e-5


def test_a_long_signal_goes_through_in_slabs_that_span_its_rows(run):
    layer, x = nn.Conv1d(32, 32, 7, padding=9, dilation=3), torch.randn(3, 32, 6001)
    assert error(run(convolution_graph(layer))(x)[0], layer(x).numpy()) < 1e-5


@pytest.mark.parametrize(("stride", "taps"), [(2, 4), (4, 8), (3, 7), (2, 2), (2, 12)])
def test_an_upsampling_convolution_is_right(run, stride, taps):
    layer = nn.ConvTranspose1d(10, 5, taps, stride, (taps - stride) // 2)
    graph = convolution_graph(layer)
    upsample = run(graph)
    assert kernels_in(graph) == ["Winograd"]
    for length in (1, 2, 9):
        x = torch.randn(2, 10, length)
        assert error(upsample(x)[0], layer(x).numpy()) < 1e-5


@pytest.mark.parametrize(
    "layer",
    [
        nn.Conv1d(4, 4, 3, stride=2),
        nn.Conv1d(4, 4, 3, groups=2),
        nn.Conv1d(4, 4, 2),
        nn.ConvTranspose1d(4, 4, 3),
    ],
    ids=str,
)
def test_other_convolutions_are_left_alone(layer):
    graph = convolution_graph(layer)
    use_kernels(graph)
    assert len(graph) == 1 and not kernels_in(graph)


@pytest.mark.parametrize("channels", [3, 24, 32])
@pytest.mark.parametrize("loudness", [1, 1e3, 1e12])
def test_the_activation_is_right_at_its_edges_and_at_those_of_its_tasks(run, channels, loudness):
    layer = AntiAliasedSnake(channels, log_scale=True)
    for weight in layer.parameters():
        weight.normal_(std=0.5)
    activate = run(graph_of("Snake", KernelSnake(layer).constants, domain=cpu_kernels.DOMAIN))
    for length in (1, 2, 3, 7, 95, 96, 97, 98, 99, 100, 200):
        x = loudness * torch.randn(2, length, channels)
        assert error(activate(x)[0], layer(x.mT).mT.numpy()) < 2e-6


@pytest.mark.parametrize("head_size", [6, 24, 64])
@pytest.mark.parametrize("offset", [0, 5e4, -1e8])
def test_attention_is_right_and_hides_padding_whatever_the_scores(run, head_size, offset):
    heads, types = 2, (*[ir.DataType.FLOAT] * 3, ir.DataType.BOOL)
    weights = [torch.tensor([heads], dtype=torch.int32)]
    attend = run(graph_of("Attention", weights, inputs=types, domain=cpu_kernels.DOMAIN))
    for queries, keys in [(1, 1), (7, 17), (50, 257), (3, 700)]:
        query, key, value = (torch.randn(2, length, heads * head_size) for length in (queries, keys, keys))
        visible = torch.arange(keys) >= torch.tensor([[0], [keys // 2]])
        if offset:  # Float32 rounds such scores coarsely, so they are made all alike.
            query, key = torch.ones_like(query), torch.full_like(key, offset / head_size**0.5)
        expected = full_attention(query.double(), key.double(), value.double(), visible, heads)
        key[~visible] = value[~visible] = torch.nan
        (attended,) = attend(query, key, value, visible)
        assert error(attended, expected.numpy()) < 2e-6
        alone = (x[1:, keys // 2 :] for x in (key, value, visible))
        np.testing.assert_array_equal(attend(query[1:], *alone)[0], attended[1:])
