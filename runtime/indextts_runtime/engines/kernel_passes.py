"""Rewrites an exported program's graph to call our kernels, and to convolve in the layout that they use."""

from collections.abc import Collection
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, fx

from .. import kernels
from ..kernels.operators import NAMESPACE

aten = torch.ops.aten
SNAKE = "anti_aliased_snake"
CONVOLUTIONS = (aten.conv1d.default, aten.conv_transpose1d.default)


def kernel_names(module: fx.GraphModule) -> list[str]:
    """Names the operators in the graph that have a kernel."""
    return sorted({name for node in module.graph.nodes if (name := _kernel_name(node.target))})


def _kernel_name(target: Any) -> str | None:
    return target.overloadpacket.__name__ if getattr(target, "namespace", "") == NAMESPACE else None


def with_kernels(module: fx.GraphModule, names: Collection[str]) -> fx.GraphModule:
    """Returns a copy of the graph that calls the kernels named, and convolves with channels last."""
    for name in names:
        import_module(f"{kernels.__name__}.{name}")  # This registers the kernel as an operator.
    return Rewriter(module, names).transform()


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
        self.garbage_collect_values = False  # A kernel may read a value after its last reader in the graph.

    def run_node(self, node: fx.Node) -> Any:
        if node.op != "call_function":
            return super().run_node(node)
        arguments, options = self.fetch_args_kwargs_from_env(node)
        name = _kernel_name(node.target)
        if name == SNAKE and name in self._names:
            return self._snake(node, arguments)
        if name in self._names:
            return getattr(torch.ops.indextts, f"{name}_kernel").default(*arguments)
        if node.target in CONVOLUTIONS:
            return _convolve_in_2d(node.target, arguments, options)
        return super().run_node(node)

    def _snake(self, node: fx.Node, arguments: tuple[Any, ...]) -> Any:
        """Lets the kernel do the casts around it, as the compiler cannot fuse anything into our kernels."""
        x, *others = arguments
        source = node.all_input_nodes[0]
        if source.target is aten.to.dtype:
            x = self.env[source.all_input_nodes[0]]
        reader, *other_readers = node.users
        is_cast = reader.target is aten.to.dtype and not other_readers
        dtype = reader.args[1] if is_cast else torch.float32
        return torch.ops.indextts.anti_aliased_snake_kernel.default(x, *others, dtype)


def _convolve_in_2d(target: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Calls the convolution with a height of 1.

    In one dimension torch puts time innermost, and cuDNN then transposes the input, the weight and the output
    with a kernel each. In two it keeps the layout of the weight.
    """
    named = {each.name: each.default_value for each in target._schema.arguments}
    named |= dict(zip(named, arguments, strict=False)) | options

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
