"""Finds the layers that must stay wide, because a reduced format would overflow or cost too much."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor, nn

from indextts_runtime.tensors import Tensors

from ..graphs.graph import Graph
from ..graphs.target import Target
from ..passes.half_precision import product_layers
from ..passes.int8 import int8_layers
from ..passes.int8_weights import with_int8_weights
from ..passes.number_formats import castable_layers, format_of, rounded_layers, with_layers
from .reference import after_each, call, empty_state, first_rows, largest_difference, offset_free_error, run
from .tolerances import TOLERANCES

# The manifest gives one of these reasons for each layer that stays in float32.
RANGE = "range"
ACCURACY = "accuracy"
FLOAT16_MAX = torch.finfo(torch.float16).max
HEADROOM = 8  # Other voices and longer texts may give larger activations than the rehearsal did.


def choose_float32_layers(graph: Graph, target: Target, share: float = 1) -> Graph:
    """Keeps as few layers in float32 as will hold the graph's error to this share of its tolerance."""
    number_format = format_of(graph, target)
    if number_format == "float32":
        return graph
    if share == 0:
        return all_in_float32(graph, target)
    with watching_peaks(graph.network) as peaks:
        exact = run(graph, graph.network)
    too_large = _near_overflow(graph, peaks) if number_format == "float16" else []
    rounded = rounded_layers(graph.network, number_format, keep_float32=too_large, simulate=True)

    inaccurate = _too_inaccurate(graph, rounded, exact, share * TOLERANCES[number_format].rounding)
    reasons = dict.fromkeys(too_large, RANGE) | dict.fromkeys(inaccurate, ACCURACY)
    return replace(graph, float32_layers=reasons)


def choose_int8_weights(graph: Graph, precision: str, share: float = 1) -> Graph:
    """Gives 8-bit weights to as many layers as will hold the graph's error to this share of its tolerance."""
    names = [name for name, form in int8_layers(graph.network).items() if form == "blockwise" and share]
    linears = {name: cast(nn.Linear, graph.network.get_submodule(name)) for name in names}
    rounded = {name: with_int8_weights(layer, precision).eval() for name, layer in linears.items()}
    wide = _too_inaccurate(graph, rounded, run(graph, graph.network), share * TOLERANCES["int8"].rounding)
    return replace(graph, network=with_layers(graph.network, {x: rounded[x] for x in names if x not in wide}))


def _too_inaccurate(
    graph: Graph, rounded: Mapping[str, nn.Module], exact: list[Tensors], tolerance: float
) -> list[str]:
    """Names the fewest of the most harmful layers that must not be rounded."""

    def is_accurate(kept: list[str]) -> bool:
        network = with_layers(graph.network, {name: x for name, x in rounded.items() if name not in kept})
        return largest_difference(run(graph, network), exact, offset_free_error) <= tolerance

    if not rounded or is_accurate([]):
        return []
    ranked = _rank_by_harm(graph, rounded)
    # Keeping all of them gives the plain network, so the search need not try that.
    count = bisect_left(range(len(ranked)), True, lo=1, key=lambda count: is_accurate(ranked[:count]))
    return [name for name in rounded if name in ranked[:count]]


def all_in_float32(graph: Graph, target: Target) -> Graph:
    layers = dict.fromkeys(castable_layers(graph.network, format_of(graph, target)), ACCURACY)
    return replace(graph, float32_layers={**layers, **graph.float32_layers})


@contextmanager
def watching_peaks(network: nn.Module) -> Iterator[dict[str, float]]:
    """Yields the largest magnitude that has gone into, through or out of each layer so far."""
    peaks: dict[str, float] = defaultdict(float)
    layers = product_layers(network)
    parts = {
        f"{name}/{inner}": part for name, layer in layers.items() for inner, part in layer.named_modules()
    }

    def note(part: str, inputs: Any, output: Tensor) -> Tensor:
        name = part.partition("/")[0]
        # A four-axis input is a KV cache, whose values were seen on their way in.
        values = [output, inputs[0], *(x for x in inputs[1:] if x is not None and x.ndim < 4)]
        peaks[name] = max(peaks[name], *(_peak(x) for x in values if x.is_floating_point()))
        return output

    with after_each(parts, note):
        yield peaks


def _near_overflow(graph: Graph, peaks: Mapping[str, float]) -> list[str]:
    """Names the layers whose weights overflow float16, or whose activations leave too little headroom."""
    return [
        name
        for name, layer in product_layers(graph.network).items()
        if HEADROOM * max(peaks.get(name, 0), graph.peaks.get(name, 0)) > FLOAT16_MAX
        or any(_peak(weight) > FLOAT16_MAX for weight in layer.parameters())
    ]


def _peak(x: Tensor) -> float:
    return max(float(x.amax()), -float(x.amin()))


def _rank_by_harm(graph: Graph, rounded: Mapping[str, nn.Module]) -> list[str]:
    """Sorts the layers by how much their rounding moves the graph's outputs, the most harmful first.

    Trying each alone would take hundreds of runs. A backward pass estimates them all: a layer's harm is its
    own rounding error, weighted by the gradient of a random projection of the outputs.
    """
    harm = dict.fromkeys(rounded, 0.0)

    def measure(name: str, inputs: Any, output: Tensor) -> Tensor:
        with torch.no_grad():
            result = rounded[name](*(None if x is None else x.clone() for x in inputs))
            if isinstance(result, tuple):  # The rest is the KV cache.
                result = result[0]
            error = result - output

        def weigh(gradient: Tensor) -> None:
            harm[name] += float((gradient * error).double().square().sum().nan_to_num(torch.inf))

        output.requires_grad_().register_hook(weigh)
        return output

    random = torch.Generator().manual_seed(0)
    layers = {name: graph.network.get_submodule(name) for name in rounded}
    # Any case may be the one that is over the tolerance. With a KV cache, only the first stands alone.
    cases = graph.check_inputs()[: 1 if graph.state else None]
    with torch.enable_grad(), after_each(layers, measure):
        for inputs in cases:
            outputs = call(graph.network, graph.outputs, inputs, first_rows(empty_state(graph), inputs))
            projections = [
                (x * torch.randn(x.shape, generator=random)).sum() / x.detach().std() / x.numel() ** 0.5
                for x in outputs.values()
                if x.requires_grad
            ]
            torch.stack(projections).sum().backward()
    return sorted(harm, key=lambda name: -harm[name])
