"""Writes one graph for a target, checks it against its torch network, and stores that check for servers."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch

from indextts_runtime.engines.interface import Device
from indextts_runtime.engines.self_check import largest_error, save_reference_cases, what_to_try
from indextts_runtime.manifest.specs import GraphSpec

from ..checks.mixed_precision import all_in_float32
from ..checks.reference import expected_results
from ..checks.tolerances import CPU_FLOAT32_LIMIT, LIMITS
from ..errors import ExportError
from ..graphs.graph import Graph, named
from ..graphs.target import Target
from ..networks.attention import CachedAttention
from ..passes.lowering import lower, lowering_for
from ..passes.number_formats import cast_to_format, format_of
from ..passes.tracing import strip_compiler_metadata, trace, trace_to_onnx, traced_weights, tracing


def write_graph(graph: Graph, target: Target, root: Path) -> tuple[GraphSpec, float | None]:
    """Also returns the error found, or None if the graph cannot run on this machine."""
    cases, float32_noise = expected_results(graph)
    spec = describe(graph, target)
    tolerance = limit = max(spec.tolerance, float32_noise)
    path = root / spec.path
    path.parent.mkdir(parents=True, exist_ok=True)
    served = [t for t in cases if spec.profile_for({k: v.shape for k, v in t.inputs.items()}) is not None]
    save_reference_cases(path, served)

    device = _checking_device(replace(target, precision=spec.precision))
    if device and not device.memory and format_of(graph, target) == "float32":
        limit = max(CPU_FLOAT32_LIMIT, float32_noise)
    for form in _forms(graph, target):
        spec = replace(_write(form, target, path), tolerance=tolerance)
        if device is None:
            return spec, None
        if (error := largest_error(device, device.open(path, spec), spec, cases)) <= limit:
            return spec, error
    raise ExportError(
        f"graph '{graph.name}' differs from its network in float64 by {error:.1e}, and may by {limit:.1e}. "
        f"{what_to_try(target.engine, spec.precision)} Please also report this as a bug."
    )


def describe(graph: Graph, target: Target) -> GraphSpec:
    """The facts that are known before the graph is written."""
    attention = [name for name, layer in graph.network.named_modules() if isinstance(layer, CachedAttention)]
    # The state is the keys and then the values of each such layer.
    float32_state = [name for i, name in enumerate(graph.state) if attention[i // 2] in graph.float32_layers]
    return GraphSpec(
        path=f"{graph.models[0]}/1/{graph.name}.{'pt2' if target.engine == 'torch' else 'onnx'}",
        models=graph.models,
        precision="float32" if graph.always_float32 else target.precision,
        inputs={name: named(each.shape) for name, each in graph.inputs.items()},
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


def _write(graph: Graph, target: Target, path: Path) -> GraphSpec:
    network = cast_to_format(
        lower(graph.network, lowering_for(target)), format_of(graph, target), graph.float32_layers
    )
    weights, spec = network.state_dict(), describe(graph, target)
    with tracing():
        if target.engine == "torch":
            program = trace(graph, network, spec)
            strip_compiler_metadata(program)
            torch.export.save(program, path)
        else:
            from ..passes.onnx_export import write_onnx  # Here, because a torch export needs no ONNX package.

            traces = {} if graph.traces is None else graph.traces
            if (form := f"{target}{[x.shape for x in weights.values()]}{spec.float32_layers}") not in traces:
                traces[form] = trace_to_onnx(graph, network, spec)
            fast_convolutions = target.is_onnx_cpu and graph.convolves_much
            write_onnx(traces[form], traced_weights(network), path, fast_convolutions)
    return replace(spec, weight_bytes=sum(tensor.nbytes for tensor in weights.values()))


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
