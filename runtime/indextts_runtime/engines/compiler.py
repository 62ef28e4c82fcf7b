"""Compiles a graph with Inductor, the compiler behind `torch.compile`, and keeps the result beside it.

An exported graph has no Python left to trace, so it goes to Inductor directly. It is compiled once, with
every named axis dynamic. A later start loads the result, and traces nothing.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx
from torch._dynamo.source import ConstantSource
from torch._guards import TracingContext, tracing
from torch._inductor import CompiledArtifact, standalone_compile
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from ..manifest.specs import OPT, GraphSpec
from .build_files import build_file

OPTIONS = {
    "compile_threads": 1,  # A pool of workers would start Triton's Python stub, and not a Python.
    # Timing kernels at their first run would allocate outside the memory plan, and vary from start to start.
    "triton.autotune_pointwise": False,
    "deterministic": True,
    "conv_1x1_as_mm": True,
    # The graphs have no constants worth folding, and without it they can be compiled where there is no GPU.
    "joint_graph_constant_folding": False,
    # Padded tensors would only have to be copied for our kernels, which want dense ones.
    "comprehensive_padding": False,
    "shape_padding": False,
}


def symbolic_inputs(
    spec: GraphSpec, weights: Sequence[Tensor], dtypes: Mapping[str, torch.dtype], device: torch.device
) -> tuple[list[Tensor], dict[str, torch.SymInt]]:
    """Returns tensors without values for the weights, the inputs and the state, and each axis's symbol."""
    shape_env = ShapeEnv()
    lengths: dict[str, Any] = {}
    usual_lengths: set[int] = set()
    for axis, limits in spec.limits[0].items():
        # The compiler tunes for this length. It would fix a length of 1, and might tie two equal ones.
        usual = max(2, limits[OPT])
        while usual in usual_lengths:
            usual += 1
        usual_lengths.add(usual)
        symbol = shape_env.create_symbol(usual, ConstantSource(axis), positive=True)
        lengths[axis] = shape_env.create_symintnode(symbol, hint=usual)
    with FakeTensorMode(shape_env=shape_env):
        tensors = [torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device=device) for x in weights]
        for name, shape in (spec.inputs | spec.state).items():
            sizes = [lengths[axis] if isinstance(axis, str) else axis for axis in shape]
            tensors.append(torch.empty(sizes, dtype=dtypes[name], device=device))
    return tensors, lengths


@contextmanager
def compiling(inputs: Sequence[Any]) -> Iterator[None]:
    """Tells Inductor which symbols `inputs` are made of."""
    with torch.no_grad(), tracing(TracingContext(inputs[0].fake_mode)):
        yield


def compile_graph(module: fx.GraphModule, inputs: list[Any]) -> CompiledArtifact:
    """Compiles the graph for the tensors that `symbolic_inputs` gave."""
    with compiling(inputs):
        options = {"config_patches": OPTIONS}
        artifact = standalone_compile(module, inputs, dynamic_shapes="from_tracing_context", options=options)
    # One axis may be tied to another where the runtime always keeps them so, as it does a halo and a target.
    replaced = inputs[0].fake_mode.shape_env.replacements
    if fixed := {axis: length for axis, length in replaced.items() if length.is_number}:
        raise RuntimeError(f"the compiler fixed the length of a dynamic axis: {fixed}")
    return artifact


def load_or_compile(
    graph: Path, built_for: str, compile_now: Callable[[], CompiledArtifact]
) -> CompiledArtifact:
    """Returns what an earlier start compiled from this file for the same purpose, or else compiles it."""
    path = build_file(graph, built_for, "compiled")
    # A file that is missing or damaged is replaced. Loading one can fail with any kind of error.
    with suppress(Exception):
        return CompiledArtifact.load(path=str(path))
    print(f"Compiling {graph.stem}, which only the first start needs", flush=True)
    artifact = compile_now()
    # What cannot be stored, as in a read-only repository, still serves, and is compiled at every start.
    with suppress(OSError, RuntimeError, AssertionError):
        artifact.save(path=str(path))
    return artifact
