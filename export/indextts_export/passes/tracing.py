"""Traces a network with `torch.export`, for the torch engine or on the way to ONNX.

The ONNX modules are imported only where they are used, because a torch export needs no ONNX package.
"""

import gc
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import nn
from torch.export import ExportedProgram
from torch.utils._pytree import tree_map_only

from indextts_runtime.manifest.specs import GraphSpec

from ..graphs.graph import Axis, Graph, sized

# This is a count of weights for each distinct shape. A stack of three equal layers has about so many.
REPEATS_WORTH_CACHING = 8


def load_tracer(with_onnx: bool) -> None:
    """Loads what torch would load for the first trace, so that processes forked later share it."""
    with tracing():
        trace_module(nn.Identity(), (torch.zeros(2),), None)
    if with_onnx:
        from .onnx_conversion import OPSET, operator_registry

        operator_registry(opset_version=OPSET)


def trace_to_onnx(graph: Graph, network: nn.Module, spec: GraphSpec) -> Any:
    """Returns an ONNX model that depends on the network's layers, and not on the values of its weights."""
    from .onnx_conversion import decomposing
    from .onnx_export import to_onnx
    from .onnx_functions import OnnxFunctions

    functions = OnnxFunctions()
    return to_onnx(graph, trace(graph, decomposing(functions.apply(network)), spec), functions)


def trace_to_program(graph: Graph, network: nn.Module, spec: GraphSpec) -> ExportedProgram:
    """Returns the program that the torch engine loads."""
    program = trace(graph, network, spec)
    strip_compiler_metadata(program)
    return program


def write_program(program: ExportedProgram, weights: Mapping[str, torch.Tensor], path: Path) -> None:
    """Saves the program with `weights` in place of those that it was traced with."""
    program.state_dict.update(weights)
    torch.export.save(program, path)


def traced_weights(network: nn.Module) -> dict[str, torch.Tensor]:
    """Returns the weights by the names that they have in an ONNX trace."""
    from .onnx_functions import OnnxFunctions

    return OnnxFunctions().apply(network).state_dict()


@contextmanager
def tracing() -> Iterator[None]:
    """Makes tracing fast and quiet inside the block."""
    usual_threshold = gc.get_threshold()
    gc.set_threshold(200_000)  # Tracing makes millions of objects, and frees few.
    try:
        with (
            # Stack traces are slow to take. torch 2.11 lacks this setting, and takes them all the same.
            mock.patch("torch.fx.config.do_not_emit_stack_traces", True, create=True),
            warnings.catch_warnings(action="ignore"),  # The warnings are about torch's own internals.
        ):
            yield
    finally:
        gc.set_threshold(*usual_threshold)


def trace(graph: Graph, network: nn.Module, spec: GraphSpec) -> ExportedProgram:
    """Traces the network on the graph's first example, and leaves each named axis dynamic."""
    # Tracing reads no values, so the state's pages are never touched.
    state = [
        torch.empty(sized(shape, 0), dtype=getattr(torch, spec.state_precision(name)))
        for name, shape in graph.state.items()
    ]
    example = (*graph.example(0).values(), *state)
    dynamic = torch.export.ShapesCollection()
    shapes = [*(each.shape for each in graph.inputs.values()), *graph.state.values()]
    for tensor, shape in zip(example, shapes, strict=True):
        dynamic[tensor] = {i: torch.export.Dim.DYNAMIC for i, n in enumerate(shape) if isinstance(n, Axis)}
    return trace_module(network, example, dynamic.dynamic_shapes(network, example))


def trace_module(module: nn.Module, example: tuple[Any, ...], dynamic_shapes: Any) -> ExportedProgram:
    """Calls `torch.export`. Its cache of fake tensors is slow to fill, and pays only if layers repeat."""
    shapes = [weight.shape for weight in module.parameters()]
    has_repeats = len(shapes) > REPEATS_WORTH_CACHING * len(set(shapes))
    with mock.patch("torch._dynamo.config.fake_tensor_cache_enabled", has_repeats):
        return torch.export.export(module, example, dynamic_shapes=dynamic_shapes)


def strip_compiler_metadata(program: ExportedProgram) -> None:
    """Drops what only a compiler would read. Symbolic shapes would take most of the loading time."""
    program.example_inputs = None
    calls = [node for node in program.graph.nodes if node.op == "call_function"]
    for node in calls:
        if node.target is torch.ops.aten._assert_tensor_metadata.default:
            program.graph.erase_node(node)
        elif "val" in node.meta:
            node.meta = {"val": tree_map_only(torch.Tensor, lambda x: x.new_empty(()), node.meta["val"])}
