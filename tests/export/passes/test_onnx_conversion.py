"""The shortcuts in converting to ONNX give the model that torch's own route gives."""

from collections import Counter

import pytest
import torch
from onnxscript import optimizer
from torch import nn

from indextts_export.passes.onnx_conversion import OPSET, convert, decomposing, untranslatable
from indextts_export.passes.tracing import trace_module, tracing

pytestmark = pytest.mark.heavy
EXAMPLE = (torch.zeros(2, 4, 5), torch.zeros(2, dtype=torch.int32))


class Composites(nn.Module):
    """Uses views, operators that ONNX lacks, and a sum of two types."""

    def __init__(self):
        super().__init__()
        self.norm, self.upsample = nn.BatchNorm1d(4), nn.ConvTranspose1d(4, 4, 2)

    def forward(self, x, counts):
        first, second = self.upsample(self.norm(x)).chunk(2, dim=1)
        product = (first.square() * second).narrow(2, 1, x.shape[2]).flatten(1)
        return product + (3 - counts)[:, None]


class Unlisted(nn.Module):
    def forward(self, x, counts):
        return torch.outer(x[0, 0], x[1, 0])


def traced(module):
    return trace_module(module, EXAMPLE, ({2: torch.export.Dim.DYNAMIC}, {}))


def operators(model):
    optimizer.fold_constants(model)
    optimizer.remove_unused_nodes(model)
    return Counter(node.op_type for node in model.graph if node.op_type != "Constant")


@pytest.mark.parametrize(("kind", "takes_shortcut"), [(Composites, True), (Unlisted, False)])
def test_the_nodes_are_those_of_torchs_own_route(kind, takes_shortcut):
    module = kind().eval()
    with tracing():
        usual = torch.onnx.export(traced(module), opset_version=OPSET, optimize=False, verbose=False).model
        program = traced(decomposing(module))
        assert (not untranslatable(program)) == takes_shortcut
        assert operators(convert(program)) == operators(usual)
