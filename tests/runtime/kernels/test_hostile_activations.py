"""On the activations of the hostile checkpoints, each kernel is as near to float64 as its plain form is."""

from itertools import product

import pytest
import torch

from indextts_export.checks.reference import NOISE_MARGIN, run
from indextts_export.graphs.target import Target
from indextts_export.passes.lowering import lower, lowering_for
from indextts_runtime.kernels import (
    anti_aliased_snake,
    left_padded_attention,
    operators,
    paged_attention,
    projection,
    split_attention,
)
from testkit.conformance.kit import error
from tests.support.single_graphs import graphs_of

KERNELS = {
    "bigvgan": [
        lambda *arguments: anti_aliased_snake.run(*arguments, 1, torch.float32, None, None, False)[0]
    ],
    "gpt": [paged_attention.run, split_attention.run],
    "flow_step": [left_padded_attention.run],
}
# Only these of the vocoder's blocks are edited. Each has six activations.
EDITED_BLOCKS = {"rescaled": [0, 4], "worn": [0, 1, 7]}


class Calls(torch.overrides.TorchFunctionMode):
    """Keeps a copy of the arguments of each call to one of our operators."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_function__(self, function, types, arguments=(), options=None):
        if str(function).startswith(f"{operators.NAMESPACE}."):
            self.found.append((getattr(operators, function.__name__), copies(arguments)))
        return function(*arguments, **options or {})


def copies(arguments, dtype=torch.float32):
    return [
        x.to(dtype if x.is_floating_point() else x.dtype, copy=True) if torch.is_tensor(x) else x
        for x in arguments
    ]


@pytest.mark.fused
@pytest.mark.parametrize(
    ("name", "graph_name"),
    [
        ("reported-scores", "flow_step"),
        *product(["sharp-scores", "offset-scores"], ["gpt", "flow_step"]),
        *product(EDITED_BLOCKS, KERNELS),
    ],
)
def test_a_kernel_on_hostile_weights(name, graph_name):
    graph = graphs_of(name, Target("torch"))[graph_name]
    with Calls() as calls:
        run(graph, lower(graph.network, lowering_for(Target("torch"))))
    if graph_name == "bigvgan":
        calls.found = [call for number, call in enumerate(calls.found) if number // 6 in EDITED_BLOCKS[name]]

    ours, plain = [], []
    for function, arguments in calls.found:
        exact = function(*copies(arguments, torch.float64)).numpy()
        plain.append(error(function(*copies(arguments)).numpy(), exact))
        ours += [error(kernel(*copies(arguments)).numpy(), exact) for kernel in KERNELS[graph_name]]

    print(f"{len(ours)} calls: the kernel errs by {max(ours):.1e}, and the plain form by {max(plain):.1e}")
    assert all(each <= max(1e-6, NOISE_MARGIN * max(plain)) for each in ours)


@pytest.mark.fused
@pytest.mark.parametrize("name", ["offset-scores", *EDITED_BLOCKS])
def test_the_projections_on_hostile_weights(name):
    graph = graphs_of(name, Target("torch"))["gpt"]
    rows = torch.tensor(graph.check_inputs()[0]["rows"])
    ours, plain = [], []
    for layer in graph.network.layers:
        pairs = [(layer.norm, layer.qkv, False), (layer.feed_forward.norm, layer.feed_forward.up, True)]
        for norm, linear, gelu in pairs:
            weights = linear.weight.contiguous(), None, linear.bias, norm.weight, norm.bias
            arguments = rows, *weights, norm.eps, gelu, None
            exact = projection.plain(*copies(arguments, torch.float64), torch.float64).numpy()
            plain.append(error(projection.plain(*arguments, torch.float32).numpy(), exact))
            ours.append(error(projection.run(*arguments, torch.float32).numpy(), exact))
        rows = rows + layer.feed_forward(rows)
    assert max(ours) <= max(1e-6, NOISE_MARGIN * max(plain))
