"""Traces a layer that a network repeats only once, as an ONNX function. Tracing is most of export's time.

Such a layer says `is_repeated`. It gives one tensor of its first argument's shape, and two with weights of
the same shapes and types must be alike.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from onnxscript import ir
from torch import Tensor, nn

from .lowering import map_children

DOMAIN = "indextts"


class WeightsAsArguments(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layers = [layer]  # In a list, so that its own weights are not this module's.
        self.names = [name for name, _ in layer.named_parameters()]

    def forward(self, *tensors: Tensor) -> Tensor:
        count = len(tensors) - len(self.names)
        weights = dict(zip(self.names, tensors[count:], strict=True))
        return torch.func.functional_call(self.layers[0], weights, tensors[:count])


@dataclass(frozen=True)
class OnnxFunction:
    """A layer, and what it was called with."""

    name: str
    layer: nn.Module
    arguments: list[tuple[list[int], torch.dtype]]
    varying: list[list[int]]  # Each argument's axes of any length.

    def trace(self) -> torch.export.ExportedProgram:
        weights = [weight.detach() for weight in self.layer.parameters()]
        example = (*(torch.zeros(shape, dtype=dtype) for shape, dtype in self.arguments), *weights)
        dynamic = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in self.varying]
        shapes = {"tensors": (*dynamic, *({} for _ in weights))}
        return torch.export.export(WeightsAsArguments(self.layer).eval(), example, dynamic_shapes=shapes)


class OnnxFunctions:
    def __init__(self) -> None:
        self._found: dict[str, OnnxFunction] = {}

    def apply(self, network: nn.Module) -> nn.Module:
        """A copy of the network in which each repeated layer is one call of a function."""
        if getattr(network, "is_repeated", False):
            return Call(network, self._name_of).eval()
        return map_children(network, self.apply)

    def define(self, model: ir.Model, convert: Callable[[torch.export.ExportedProgram], ir.Model]) -> None:
        """Adds the functions that the model calls."""
        for onnx_function in self._found.values():
            body = convert(onnx_function.trace()).graph
            assert not body.initializers
            for value in [*body.inputs, *(value for node in body for value in node.outputs)]:
                value.shape = None  # The names of its axes mean something else in the model.
            function = ir.Function(DOMAIN, onnx_function.name, graph=body, attributes=[])
            model.functions[function.identifier()] = function

    def _name_of(self, layer: nn.Module, inputs: tuple[Tensor, ...]) -> str:
        key = f"{type(layer)}{[(weight.shape, weight.dtype) for weight in layer.parameters()]}"
        if key not in self._found:
            self._found[key] = OnnxFunction(
                name=f"{type(layer).__name__}{len(self._found)}",
                layer=layer,
                arguments=[([_traced_length(n) for n in x.shape], x.dtype) for x in inputs],
                varying=[[i for i, n in enumerate(x.shape) if isinstance(n, torch.SymInt)] for x in inputs],
            )
        return self._found[key].name


class Call(nn.Module):
    def __init__(self, layer: nn.Module, name_of: Callable[[nn.Module, tuple[Tensor, ...]], str]) -> None:
        super().__init__()
        self.layer, self.name_of = layer, name_of

    def forward(self, *inputs: Tensor) -> Tensor:
        return torch.onnx.ops.symbolic(
            f"{DOMAIN}::{self.name_of(self.layer, inputs)}",
            (*inputs, *self.layer.parameters()),
            dtype=inputs[0].dtype,
            shape=inputs[0].shape,
            version=1,
        )


def _traced_length(length: int | torch.SymInt) -> int:
    """`int` would fix the axis at this length."""
    return length.node.hint if isinstance(length, torch.SymInt) else length
