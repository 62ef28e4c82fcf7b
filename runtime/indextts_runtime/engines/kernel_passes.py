"""Rewrites an exported program's graph to call our kernels, and to convolve in the layout that they use."""

import copy
from collections.abc import Collection
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, fx

from .. import kernels
from ..kernels.operators import NAMESPACE
from .folding import CONVOLUTIONS, fold_projections, fold_snakes, named_arguments

aten = torch.ops.aten
# These kernels serve a graph that has the operator. Of two that replace the operator itself, the later does.
KERNELS = {
    "anti_aliased_snake": ["anti_aliased_snake"],
    "left_padded_attention": ["left_padded_attention"],
    "paged_attention": ["paged_attention", "split_attention", "projection"],
}
# These kernels take in the nodes around their operator too.
FOLDS = {"anti_aliased_snake": fold_snakes, "projection": fold_projections}


def kernel_names(module: fx.GraphModule) -> list[str]:
    """Names the kernels that the graph can use."""
    operators = {_operator_name(node.target) for node in module.graph.nodes}
    return [name for operator, names in KERNELS.items() if operator in operators for name in names]


def _operator_name(target: Any) -> str:
    return target.overloadpacket.__name__ if getattr(target, "namespace", "") == NAMESPACE else ""


def with_kernels(module: fx.GraphModule, names: Collection[str]) -> fx.GraphModule:
    """Returns a copy of the graph that calls the kernels named, and convolves with channels last."""
    graph = copy.deepcopy(module.graph)
    for name in names:
        import_module(f"{kernels.__name__}.{name}")  # This registers the kernel as an operator.
        if name in FOLDS:
            FOLDS[name](graph)
    graph.eliminate_dead_code()
    return Rewriter(fx.GraphModule(module, graph), [name for name in names if name not in FOLDS]).transform()


def channels_last(weight: Tensor) -> Tensor:
    """Returns a 1D convolution's weight with the same values, laid out as the rewritten graph reads it."""
    return weight.transpose(1, 2).contiguous().transpose(1, 2)


def convolution_weights(module: fx.GraphModule) -> set[str]:
    """Names the graph's inputs that are the weights of a 1D convolution."""
    return {node.args[1].name for node in module.graph.nodes if node.target in CONVOLUTIONS}


class Rewriter(fx.Transformer):
    """Copies a graph node by node, and replaces the nodes that have a faster form."""

    def __init__(self, module: fx.GraphModule, names: Collection[str]) -> None:
        super().__init__(module)
        self._names = names

    def run_node(self, node: fx.Node) -> Any:
        if node.op != "call_function":
            return super().run_node(node)
        arguments, options = self.fetch_args_kwargs_from_env(node)
        if usable := [name for name in KERNELS.get(_operator_name(node.target), []) if name in self._names]:
            return getattr(torch.ops.indextts, f"{usable[-1]}_kernel").default(*arguments)
        if node.target in CONVOLUTIONS:
            return _convolve_in_2d(node.target, arguments, options)
        return super().run_node(node)


def _convolve_in_2d(target: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Calls the convolution with a height of 1.

    In one dimension torch puts time innermost, and cuDNN then transposes the input, the weight and the output
    with a kernel each. In two it keeps the layout of the weight.
    """
    named = named_arguments(target, arguments, options)

    def with_height(name: str, height: int) -> list[int]:
        value = named.get(name, height)
        return [height, value if isinstance(value, int) else value[0]]

    convolved = aten.convolution.default(
        aten.unsqueeze.default(named["input"], 2),
        aten.unsqueeze.default(named["weight"], 2),
        named["bias"],
        with_height("stride", 1),
        with_height("padding", 0),
        with_height("dilation", 1),
        target is aten.conv_transpose1d.default,
        with_height("output_padding", 0),
        named["groups"],
    )
    return aten.squeeze.dim(convolved, 2)
