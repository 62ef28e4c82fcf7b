"""Writes one graph for a target, checks it against its torch network, and stores that check for servers."""

import gc
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_map_only

from indextts_runtime.engines.base import Device
from indextts_runtime.engines.self_check import largest_error, save_trials, what_to_try
from indextts_runtime.manifest import GraphFacts

from .errors import ExportError
from .graph import Axis, Graph, named, sized
from .limits import CPU_FLOAT32_LIMIT, LIMITS
from .lowering import lower, lowering_for
from .mixed_precision import all_in_float32
from .networks.attention import CachedAttention
from .reference import expected_results
from .rounding import format_of, narrow
from .target import Target


def write_graph(graph: Graph, target: Target, root: Path) -> tuple[GraphFacts, float | None]:
    """Also returns the error found, or None if the graph cannot run on this machine."""
    trials, float32_noise = expected_results(graph)
    facts = describe(graph, target)
    tolerance = limit = max(facts.tolerance, float32_noise)
    path = root / facts.path
    path.parent.mkdir(parents=True, exist_ok=True)
    served = [t for t in trials if facts.profile_for({k: v.shape for k, v in t.inputs.items()}) is not None]
    save_trials(path, served)

    device = _checking_device(replace(target, precision=facts.precision))
    if device and not device.memory and format_of(graph, target) == "float32":
        limit = max(CPU_FLOAT32_LIMIT, float32_noise)
    for form in _forms(graph, target):
        facts = replace(_write(form, target, path), tolerance=tolerance)
        if device is None:
            return facts, None
        if (error := largest_error(device, device.open(path, facts), facts, trials)) <= limit:
            return facts, error
    raise ExportError(
        f"graph '{graph.name}' differs from its network in float64 by {error:.1e}, and may by {limit:.1e}. "
        f"{what_to_try(target.engine, facts.precision)} Please also report this as a bug."
    )


def describe(graph: Graph, target: Target) -> GraphFacts:
    """The facts that are known before the graph is written."""
    attention = [name for name, layer in graph.network.named_modules() if isinstance(layer, CachedAttention)]
    # The state is the keys and then the values of each such layer.
    float32_state = [name for i, name in enumerate(graph.state) if attention[i // 2] in graph.float32_layers]
    return GraphFacts(
        path=f"{graph.models[0]}/1/{graph.name}.{'pt2' if target.engine == 'torch' else 'onnx'}",
        models=graph.models,
        precision="float32" if graph.always_float32 else target.precision,
        inputs={name: named(spec.shape) for name, spec in graph.inputs.items()},
        state={name: named(shape) for name, shape in graph.state.items()},
        outputs=graph.outputs,
        limits=graph.limits(),
        replayable=target.replays(graph),
        weight_bytes=0,
        tolerance=LIMITS[format_of(graph, target)].graph,
        float32_layers=dict(graph.float32_layers),
        float32_state=float32_state,
    )


def _forms(graph: Graph, target: Target) -> Iterator[Graph]:
    """The fastest form first. The others round less, for weights on which it fails its check."""
    yield graph
    if target.is_onnx_cpu and graph.convolves_much:
        print("without Winograd's convolutions, ", end="", flush=True)
        yield (graph := replace(graph, convolves_much=False))
    if (widest := all_in_float32(graph, target)).float32_layers != graph.float32_layers:
        print("again in float32, ", end="", flush=True)
        yield widest


def _write(graph: Graph, target: Target, path: Path) -> GraphFacts:
    network = narrow(
        lower(graph.network, lowering_for(target)), format_of(graph, target), graph.float32_layers
    )
    weights, facts = network.state_dict(), describe(graph, target)
    with _tracing():
        if target.engine == "torch":
            program = _trace(graph, network, facts)
            _slim(program)
            torch.export.save(program, path)
        else:
            from .onnx_export import write_onnx  # Here, because a torch export needs no ONNX package.

            traces = {} if graph.traces is None else graph.traces
            if (form := f"{target}{[x.shape for x in weights.values()]}{facts.float32_layers}") not in traces:
                traces[form] = trace_to_onnx(graph, network, facts)
            fast_convolutions = target.is_onnx_cpu and graph.convolves_much
            write_onnx(traces[form], traced_weights(network), path, fast_convolutions)
    return replace(facts, weight_bytes=sum(tensor.nbytes for tensor in weights.values()))


def trace_to_onnx(graph: Graph, network: nn.Module, facts: GraphFacts) -> Any:
    """The result depends on the network's layers, and not on the values of its weights."""
    from .onnx_export import to_onnx
    from .stencils import Stencils

    stencils = Stencils()
    return to_onnx(graph, _trace(graph, stencils.apply(network), facts), stencils)


def traced_weights(network: nn.Module) -> dict[str, torch.Tensor]:
    """The weights by the names that they have in an ONNX trace."""
    from .stencils import Stencils

    return Stencils().apply(network).state_dict()


@contextmanager
def _tracing() -> Iterator[None]:
    torch.fx.config.do_not_emit_stack_traces = True  # They are slow to take, and hold this machine's paths.
    usual = gc.get_threshold()
    gc.set_threshold(200_000)  # Tracing makes millions of objects, and frees few.
    try:
        with warnings.catch_warnings(action="ignore"):  # Notices about torch's own internals.
            yield
    finally:
        gc.set_threshold(*usual)


def _trace(graph: Graph, network: nn.Module, facts: GraphFacts) -> torch.export.ExportedProgram:
    # Tracing reads no values, so the state's pages are never touched.
    state = [
        torch.empty(sized(shape, 0), dtype=getattr(torch, facts.state_precision(name)))
        for name, shape in graph.state.items()
    ]
    example = (*graph.example(0).values(), *state)
    dynamic = torch.export.ShapesCollection()
    shapes = [*(spec.shape for spec in graph.inputs.values()), *graph.state.values()]
    for tensor, shape in zip(example, shapes, strict=True):
        dynamic[tensor] = {i: torch.export.Dim.DYNAMIC for i, n in enumerate(shape) if isinstance(n, Axis)}
    return torch.export.export(network, example, dynamic_shapes=dynamic.dynamic_shapes(network, example))


def _slim(program: torch.export.ExportedProgram) -> None:
    """Drops what only a compiler would read. Symbolic shapes would take most of the loading time."""
    program.example_inputs = None
    for node in [node for node in program.graph.nodes if node.op == "call_function"]:
        if node.target is torch.ops.aten._assert_tensor_metadata.default:
            program.graph.erase_node(node)
        elif "val" in node.meta:
            node.meta = {"val": tree_map_only(torch.Tensor, lambda x: x.new_empty(()), node.meta["val"])}


def _checking_device(target: Target) -> Device | None:
    if target.engine == "torch" and target.device == "cuda" and torch.cuda.is_available():
        from indextts_runtime.engines.torch_program import TorchDevice

        return TorchDevice("cuda")
    return None if target.engine != "torch" and target.precision == "bfloat16" else cpu_device(target)


def cpu_device(target: Target) -> Device:
    """TensorRT's graphs are standard ONNX, so ONNX Runtime runs those too."""
    if target.engine == "torch":
        from indextts_runtime.engines.torch_program import TorchDevice

        return TorchDevice("cpu")
    from indextts_runtime.engines.onnx_cpu import OnnxCpu

    return OnnxCpu()
