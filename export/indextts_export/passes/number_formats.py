"""Casts a network's layers to a reduced number format: float16, bfloat16 or int8."""

from collections.abc import Collection, Mapping
from typing import cast

from torch import nn

from ..graphs.graph import Graph
from ..graphs.target import Target
from .half_precision import cast_to_half, product_layers
from .int8 import FORMS, int8_layers
from .lowering import map_children


def castable_layers(network: nn.Module, number_format: str) -> list[str]:
    """Returns the names of the layers that can take this format."""
    if number_format == "float32":
        return []
    if number_format == "int8":
        return list(int8_layers(network))
    return list(product_layers(network, number_format))


def format_of(graph: Graph, target: Target) -> str:
    """Returns the target's number format, or float32 if no layer of this graph can take that."""
    if graph.always_float32 or not castable_layers(graph.network, target.number_format):
        return "float32"
    return target.number_format


def rounded_layers(
    network: nn.Module, number_format: str, keep_float32: Collection[str] = (), simulate: bool = False
) -> dict[str, nn.Module]:
    """Returns a copy in this format of each layer that can take it, by name.

    With `simulate`, the copies round in the same way but compute in float32 with torch, on any CPU.
    """
    names = [name for name in castable_layers(network, number_format) if name not in keep_float32]
    if number_format == "int8":
        forms = int8_layers(network)
        linears = {name: cast(nn.Linear, network.get_submodule(name)) for name in names}
        return {name: FORMS[forms[name]](layer, simulate).eval() for name, layer in linears.items()}
    return {name: cast_to_half(network.get_submodule(name), number_format, simulate) for name in names}


def cast_to_format(
    network: nn.Module, number_format: str, keep_float32: Collection[str] = (), simulate: bool = False
) -> nn.Module:
    """Returns a copy of the network in this format, except for the layers that `keep_float32` names."""
    return with_layers(network, rounded_layers(network, number_format, keep_float32, simulate))


def with_layers(network: nn.Module, layers: Mapping[str, nn.Module]) -> nn.Module:
    """Returns a copy of the network with the named layers replaced. It shares the weights of the others."""
    replacements = {network.get_submodule(name): layer for name, layer in layers.items()}

    def replace(module: nn.Module) -> nn.Module:
        return replacements[module] if module in replacements else map_children(module, replace)

    return replace(network)
