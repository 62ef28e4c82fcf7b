"""Traces a layer that a network repeats only once, as an ONNX function. Tracing is most of export's time.

Such a layer sets `is_repeated`. It must return one tensor of its first argument's shape. Two layers of one
class whose weights have the same shapes and types must compute the same function of those weights. A layer
whose nodes depend on no weight's shape also sets `fits_any_width`, and then all widths share one function.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from onnx_ir.passes.common import DeduplicateInitializersPass, LiftConstantsToInitializersPass
from onnxscript import ir, optimizer
from torch import Tensor, nn

from .lowering import map_children
from .onnx_conversion import convert, decomposing
from .tracing import trace_module

DOMAIN = "indextts"


class WeightsAsArguments(nn.Module):
    """Wraps a layer so that its weights are arguments, which follow the layer's own inputs."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layers = [layer]  # A list keeps torch from registering the layer's weights here.
        self.names = [name for name, _ in layer.named_parameters()]

    def forward(self, *tensors: Tensor) -> Tensor:
        input_count = len(tensors) - len(self.names)
        weights = dict(zip(self.names, tensors[input_count:], strict=True))
        return torch.func.functional_call(self.layers[0], weights, tensors[:input_count])


@dataclass(frozen=True)
class OnnxFunction:
    """Describes a repeated layer and the arguments that it was first called with."""

    name: str
    layer: nn.Module
    arguments: list[tuple[list[int], torch.dtype]]
    dynamic_axes: list[list[int]]  # These are listed for each argument.

    def trace(self) -> torch.export.ExportedProgram:
        weights = [weight.detach() for weight in self.layer.parameters()]
        example = (*(torch.zeros(shape, dtype=dtype) for shape, dtype in self.arguments), *weights)
        dynamic = [dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in self.dynamic_axes]
        shapes = {"tensors": (*dynamic, *({} for _ in weights))}
        return trace_module(decomposing(WeightsAsArguments(self.layer).eval()), example, shapes)


class OnnxFunctions:
    """Collects the functions that a network calls while it is traced, and then adds them to its model."""

    def __init__(self) -> None:
        self._found: dict[str, OnnxFunction] = {}

    def apply(self, network: nn.Module) -> nn.Module:
        """Returns a copy of the network in which each repeated layer is one call of a function."""
        if getattr(network, "is_repeated", False):
            return OnnxFunctionCall(network, self._name_of).eval()
        return map_children(network, self.apply)

    def define(self, model: ir.Model) -> None:
        """Adds the functions that the model calls."""
        for onnx_function in self._found.values():
            body = _function_body(convert(onnx_function.trace()))
            function = ir.Function(DOMAIN, onnx_function.name, graph=body, attributes=[])
            model.functions[function.identifier()] = function

    def _name_of(self, layer: nn.Module, inputs: tuple[Tensor, ...]) -> str:
        shapes = [] if getattr(layer, "fits_any_width", False) else [x.shape for x in layer.parameters()]
        key = f"{type(layer)}{shapes}{[x.dtype for x in layer.parameters()]}"
        if key not in self._found:
            self._found[key] = OnnxFunction(
                name=f"{type(layer).__name__}{len(self._found)}",
                layer=layer,
                arguments=[([_traced_length(n) for n in x.shape], x.dtype) for x in inputs],
                dynamic_axes=[_dynamic_axes(x) for x in inputs],
            )
        return self._found[key].name


class OnnxFunctionCall(nn.Module):
    """Stands in for a repeated layer, and is traced as a single node."""

    def __init__(self, layer: nn.Module, name_of: Callable[[nn.Module, tuple[Tensor, ...]], str]) -> None:
        super().__init__()
        self.layer = layer
        self.name_of = name_of

    def forward(self, *arguments: Tensor | None) -> Tensor:
        inputs = tuple(x for x in arguments if x is not None)
        return torch.onnx.ops.symbolic(
            f"{DOMAIN}::{self.name_of(self.layer, inputs)}",
            (*inputs, *self.layer.parameters()),
            dtype=inputs[0].dtype,
            shape=inputs[0].shape,
            version=1,
        )


def _function_body(model: ir.Model) -> ir.Graph:
    """Returns the model's graph without shapes, and with its constants merged once for all its calls."""
    body = model.graph
    assert not body.initializers
    for value in [*body.inputs, *(value for node in body for value in node.outputs)]:
        value.shape = None  # The names of its axes mean something else in the caller.
    optimizer.fold_constants(model)
    optimizer.remove_unused_nodes(model)
    LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    DeduplicateInitializersPass()(model)
    for name in list(body.initializers):  # A function can have none.
        folded = body.initializers.pop(name)
        constant = ir.node("Constant", [], {"value": folded.const_value})
        body.insert_before(body[0], constant)
        ir.convenience.replace_all_uses_with(folded, constant.outputs[0])
    for node in body:
        node.metadata_props.clear()
    return body


def _dynamic_axes(x: Tensor) -> list[int]:
    return [axis for axis, length in enumerate(x.shape) if isinstance(length, torch.SymInt)]


def _traced_length(length: int | torch.SymInt) -> int:
    """Returns an axis's length in the example. Calling `int` would fix the axis at that length."""
    return length.node.hint if isinstance(length, torch.SymInt) else length
