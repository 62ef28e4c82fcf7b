"""Writes a graph in the fastest form that agrees with its plain network.

The reference cases are stored beside the graph, so that a server can repeat the check on its own device.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from indextts_runtime.engines.self_check import largest_error, save_reference_cases
from indextts_runtime.manifest.specs import GraphSpec

from ..checks.devices import checking_device
from ..checks.mixed_precision import all_in_float32
from ..checks.reference import expected_results
from ..checks.tolerances import CPU_FLOAT32_TOLERANCE
from ..errors import GraphError
from ..graphs.graph import Graph
from ..graphs.target import Target
from ..passes.number_formats import format_of
from .graph_file import describe, write_graph_file


def write_graph(
    graph: Graph, target: Target, root: Path, write: Callable[[Graph], GraphSpec] | None = None
) -> tuple[GraphSpec, float | None]:
    """Returns the graph's entry in the manifest, and its error, which is None if it cannot run here.

    `write` takes the place of `write_graph_file`.
    """
    cases, float32_noise = expected_results(graph)
    spec = describe(graph, target)
    path = root / spec.path
    path.parent.mkdir(parents=True, exist_ok=True)
    save_reference_cases(path, [case for case in cases if case.is_served_by(spec)])

    device = checking_device(replace(target, precision=spec.precision))
    stored_tolerance = max(spec.tolerance, float32_noise)
    is_on_cpu = device is not None and not device.is_gpu
    if is_on_cpu and format_of(graph, target) == "float32":
        tolerance = max(CPU_FLOAT32_TOLERANCE, float32_noise)
    else:
        tolerance = stored_tolerance

    for form in _forms_to_try(graph, target):
        spec = replace(
            write(form) if write else write_graph_file(form, target, path), tolerance=stored_tolerance
        )
        if device is None:
            return spec, None
        error = largest_error(device, device.open(path, spec), spec, cases)
        if error <= tolerance:
            return spec, error
    raise GraphError(
        f"graph '{graph.name}' differs from its network in float64 by {error:.1e}, and may by {tolerance:.1e}"
    )


def _forms_to_try(graph: Graph, target: Target) -> Iterator[Graph]:
    """Yields the fastest form first. The others round less, for weights on which it fails its check."""
    yield graph
    if target.uses_cpu_kernels(graph):
        print("without Winograd's convolutions and our other kernels, ", end="", flush=True)
        graph = replace(graph, cpu_kernels=False)
        yield graph
    unrounded = all_in_float32(graph, target)
    if unrounded.float32_layers != graph.float32_layers:
        print("again in float32, ", end="", flush=True)
        yield unrounded
