"""Winograd's convolutions against torch's, in ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
import torch
from onnxscript import ir

from indextts_export.passes.winograd import LEAST_CHANNELS, rewrite_convolutions
from tests.support.kit import error


def rewritten(layer):
    signal = ir.val("x", ir.DataType.FLOAT, ir.Shape(["batch", layer.in_channels, "time"]))
    weights = [
        ir.val(name, const_value=ir.tensor(x.detach().numpy())) for name, x in layer.named_parameters()
    ]
    attributes = {"dilations": layer.dilation, "pads": 2 * layer.padding, "strides": layer.stride}
    result = ir.val("y", ir.DataType.FLOAT)
    node = ir.node("Conv", [signal, *weights], attributes | {"group": layer.groups}, outputs=[result])
    graph = ir.Graph([signal], [result], nodes=[node], initializers=weights, opset_imports={"": 24})
    rewrite_convolutions(graph)
    return graph


@pytest.mark.parametrize("taps", [3, 5, 7, 11, 16])
@pytest.mark.parametrize(("dilation", "padded"), [(1, True), (1, False), (3, True), (5, False)])
def test_the_result_is_the_convolutions(taps, dilation, padded):
    torch.manual_seed(taps)
    margin = dilation * (taps // 2)
    layer = torch.nn.Conv1d(
        LEAST_CHANNELS, 100, taps, padding=margin * padded, dilation=dilation, bias=padded
    )
    graph = rewritten(layer)
    assert "weight" not in graph.initializers
    session = onnxruntime.InferenceSession(ir.to_proto(ir.Model(graph, ir_version=10)).SerializeToString())

    for length in range(1, 24):  # Every filling of the last tile.
        x = torch.randn(1 + length % 2, LEAST_CHANNELS, length + (0 if padded else 2 * margin))
        assert error(session.run(None, {"x": x.numpy()})[0], layer(x).detach().numpy()) < 1e-5


@pytest.mark.parametrize(
    "change", [{"stride": 2}, {"groups": 2}, {"kernel_size": 1}, {"in_channels": 8}], ids=str
)
def test_other_convolutions_are_left_alone(change):
    layer = torch.nn.Conv1d(**{"in_channels": 256, "out_channels": 256, "kernel_size": 3} | change)
    graph = rewritten(layer)
    assert [node.op_type for node in graph] == ["Conv"]
    np.testing.assert_array_equal(graph.initializers["weight"].const_value.numpy(), layer.weight.detach())
