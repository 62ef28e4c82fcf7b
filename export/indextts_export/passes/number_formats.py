"""Puts a network's layers into a narrow number format: float16, bfloat16 or int8."""

from collections.abc import Collection, Mapping
from typing import cast

from torch import nn

from ..graphs.graph import Graph
from ..graphs.target import Target
from .half_precision import half_layer, product_layers
from .int8 import FORMS, int8_layers
from .lowering import map_children


def castable_layers(network: nn.Module, number_format: str) -> list[str]:
    """The names of the layers that can take this format."""
    if number_format == "float32":
        return []
    return list(int8_layers(network) if number_format == "int8" else product_layers(network, number_format))


def format_of(graph: Graph, target: Target) -> str:
    can_round = not graph.always_float32 and castable_layers(graph.network, target.number_format)
    return target.number_format if can_round else "float32"


def rounded_layers(
    network: nn.Module, number_format: str, but: Collection[str] = (), simulate: bool = False
) -> dict[str, nn.Module]:
    """With `simulate`, they round the same way but compute in float32 with torch, on any CPU."""
    names = [name for name in castable_layers(network, number_format) if name not in but]
    if number_format == "int8":
        forms = int8_layers(network)
        linears = {name: cast(nn.Linear, network.get_submodule(name)) for name in names}
        return {name: FORMS[forms[name]](layer, simulate).eval() for name, layer in linears.items()}
    return {name: half_layer(network.get_submodule(name), number_format, simulate) for name in names}


def cast_to_format(
    network: nn.Module, number_format: str, but: Collection[str] = (), simulate: bool = False
) -> nn.Module:
    """A copy of the network in that format. The layers that `but` names stay in float32."""
    return with_layers(network, rounded_layers(network, number_format, but, simulate))


def with_layers(network: nn.Module, layers: Mapping[str, nn.Module]) -> nn.Module:
    """A copy of the network with the named layers replaced. It shares the weights of the others."""
    replacements = {network.get_submodule(name): layer for name, layer in layers.items()}

    def replace(module: nn.Module) -> nn.Module:
        return replacements[module] if module in replacements else map_children(module, replace)

    return replace(network)
