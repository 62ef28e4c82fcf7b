"""Computes what a graph should give, with its plain network in float64, and how near float32 can come.

Trained networks amplify rounding. Where attention scores reach 50,000, two sound float32 programs differ
by far more than 1e-6, so an engine is compared with float64 and allowed what float32 itself needs.
"""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from indextts_runtime.engines.self_check import ReferenceCase, relative_error
from indextts_runtime.manifest.specs import PAGE_TABLE
from indextts_runtime.tensors import Tensors

from ..errors import ExportError
from ..graphs.graph import Graph
from ..passes.half_precision import product_layers

# Another engine sums in another order. Noise of two float32 steps at each layer stands in for that.
JITTER = 2 * torch.finfo(torch.float32).eps
# A sensitive network's error often comes from one near-tie, so it varies, and needs several runs to be seen.
JITTERED_RUNS = 5
SENSITIVE_ABOVE = 1e-5
NOISE_MARGIN = 4


def expected_results(graph: Graph) -> tuple[list[ReferenceCase], float]:
    """Returns the graph's reference cases, and the error to allow for float32's own rounding."""
    inputs = graph.check_inputs()
    exact = run(graph, in_float64(graph.near_ties or graph.network), torch.float64)
    plain = run(graph, graph.network)
    for outputs in plain:
        require_finite(graph.name, outputs)
    noise = largest_difference(plain, exact)
    for seed in range(JITTERED_RUNS):
        with jittered(graph.network, seed):
            noise = max(noise, largest_difference(run(graph, graph.network), exact))
        if noise <= SENSITIVE_ABOVE:
            break
    return list(map(ReferenceCase, inputs, exact)), NOISE_MARGIN * noise


@torch.inference_mode()
def run(graph: Graph, network: nn.Module, dtype: torch.dtype = torch.float32) -> list[Tensors]:
    """Runs a form of the graph's network on the inputs of each reference case, in order."""
    state = empty_state(graph, dtype)
    return [
        to_arrays(call(network, graph.outputs, inputs, first_rows(state, inputs), dtype))
        for inputs in graph.check_inputs()
    ]


def first_rows(state: list[Tensor], inputs: Tensors) -> list[Tensor]:
    """Returns the part of an `empty_state` that a batch uses."""
    return [buffer[: len(inputs["lengths"])] for buffer in state]


def empty_state(graph: Graph, dtype: torch.dtype = torch.float32) -> list[Tensor]:
    """Returns a KV cache that is just large enough for the reference cases."""
    if not graph.state:
        return []
    cases = graph.check_inputs()
    slots = max(len(inputs["lengths"]) for inputs in cases)
    capacity = max(len(inputs["span"]) for inputs in cases)
    shapes: dict[str, Any] = dict(graph.state)
    if not shapes.pop(PAGE_TABLE, None):
        return [
            torch.zeros(slots, heads, capacity, size, dtype=dtype) for _, heads, _, size in shapes.values()
        ]
    # Each sequence has a single page.
    pages = [torch.zeros(slots, capacity, heads, size, dtype=dtype) for _, _, heads, size in shapes.values()]
    return [*pages, torch.arange(slots, dtype=torch.int32)[:, None]]


def call(
    network: nn.Module,
    outputs: Sequence[str],
    inputs: Tensors,
    state: Sequence[Tensor],
    dtype: torch.dtype = torch.float32,
) -> dict[str, Tensor]:
    """Calls a network once, and returns its outputs by name.

    `inputs` are in the order of the network's arguments.
    """
    tensors = [torch.tensor(np.ascontiguousarray(array)) for array in inputs.values()]
    arguments = [x.to(dtype) if x.is_floating_point() else x for x in tensors]
    usual = torch.get_default_dtype()
    torch.set_default_dtype(dtype)  # Networks make their tables of angles in the default type.
    try:
        result = network(*arguments, *state)
    finally:
        torch.set_default_dtype(usual)
    if isinstance(result, dict):
        return result
    results = result if isinstance(result, tuple) else [result]
    return dict(zip(outputs, results, strict=False))  # This drops the state, which follows the outputs.


def to_arrays(outputs: Mapping[str, Tensor]) -> Tensors:
    return {name: (x.float() if x.is_floating_point() else x).numpy() for name, x in outputs.items()}


def in_float64(network: nn.Module) -> nn.Module:
    doubled = {id(x): nn.Parameter(x.detach().double(), requires_grad=False) for x in network.parameters()}
    return copy.deepcopy(network, doubled).double()  # The memo saves a float32 copy of every weight.


def require_finite(graph: str, outputs: Tensors) -> None:
    if not all(np.isfinite(array).all() for array in outputs.values()):
        raise ExportError(
            f"network '{graph}' gives NaN or infinity even in float32, so its weights are damaged. "
            "Download the checkpoint again, or if you trained it, take an earlier one."
        )


def largest_difference(
    actual: Sequence[Tensors],
    expected: Sequence[Tensors],
    measure: Callable[[np.ndarray, np.ndarray], float] = relative_error,
) -> float:
    """Returns the largest error over all cases and outputs. A NaN counts as an infinite error."""
    pairs = zip(actual, expected, strict=True)
    errors = [measure(ours[name], array) for ours, theirs in pairs for name, array in theirs.items()]
    return float(np.max(np.nan_to_num(errors, nan=np.inf, posinf=np.inf)))


def offset_free_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """Returns a relative L2 error that a common offset cannot shrink.

    Trained logits may all lie near -100, and mels near -5.
    """
    with np.errstate(invalid="ignore"):  # An overflow is reported by its NaN.
        centred = [x - x.mean(-1, keepdims=True, dtype=np.float64) for x in (actual, expected)]
        return float(np.max([relative_error(actual, expected), relative_error(*centred)]))


@contextmanager
def after_each(layers: Mapping[str, nn.Module], hook: Callable[[str, Any, Tensor], Tensor]) -> Iterator[None]:
    """Passes each layer's name, inputs and output through `hook`. A returned KV cache is left alone."""

    def hook_for(name: str) -> Callable[[nn.Module, Any, Any], Any]:
        def apply(module: nn.Module, inputs: Any, result: Any) -> Any:
            if isinstance(result, tuple):
                return hook(name, inputs, result[0]), *result[1:]
            return hook(name, inputs, result)

        return apply

    with ExitStack() as hooks:
        for name, layer in layers.items():
            hooks.enter_context(layer.register_forward_hook(hook_for(name)))
        yield


@contextmanager
def jittered(network: nn.Module, seed: int) -> Iterator[None]:
    """Adds noise of the size of float32's rounding to the output of each product layer."""
    random = torch.Generator().manual_seed(seed)

    def jitter(name: str, inputs: Any, output: Tensor) -> Tensor:
        return output + output * (JITTER * torch.randn(output.shape, generator=random))

    with after_each(product_layers(network), jitter):
        yield
