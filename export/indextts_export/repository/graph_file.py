"""Writes one graph's file for a target, and describes it for the manifest."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from indextts_runtime.manifest.specs import GraphSpec

from ..checks.tolerances import TOLERANCES
from ..cpu_kernels import copy_libraries
from ..graphs.graph import Graph, named
from ..graphs.target import Target
from ..networks.attention import CachedAttention, ResizedAttention
from ..passes.int8_weights import Int8Linear
from ..passes.lowering import lower, lowering_for
from ..passes.number_formats import cast_to_format, format_of
from ..passes.tracing import trace_to_onnx, trace_to_program, traced_weights, tracing, write_program


def describe(graph: Graph, target: Target) -> GraphSpec:
    """Returns the graph's entry in the manifest, as far as that is known before the graph is written."""
    suffix = "pt2" if target.engine == "torch" else "onnx"
    return GraphSpec(
        path=f"{graph.models[0]}/1/{graph.name}.{suffix}",
        models=graph.models,
        precision="float32" if graph.always_float32 else target.precision,
        inputs={name: named(each.shape) for name, each in graph.inputs.items()},
        state={name: named(shape) for name, shape in graph.state.items()},
        outputs=graph.outputs,
        limits=graph.limits(),
        replayable=target.replays(graph),
        weight_bytes=0,
        tolerance=TOLERANCES[format_of(graph, target)].graph,
        float32_layers=dict(graph.float32_layers),
        float32_state=_float32_state(graph),
        compiled=graph.compiled,
        banned_tokens=graph.banned_tokens,
        cpu_kernels=target.uses_cpu_kernels(graph),
        gives_new_state=target.engine == "tensorrt"
        and ResizedAttention in map(type, graph.network.modules()),
        int8_layers=[name for name, layer in graph.network.named_modules() if isinstance(layer, Int8Linear)],
    )


def write_graph_file(graph: Graph, target: Target, path: Path) -> GraphSpec:
    """Lowers, casts, traces and saves the graph. Returns its entry in the manifest."""
    lowered = lower(graph.network, lowering_for(target, target.uses_cpu_kernels(graph)))
    network = cast_to_format(lowered, format_of(graph, target), keep_float32=graph.float32_layers)
    spec = describe(graph, target)
    with tracing():
        traced = _trace(graph, network, spec, target)
        if target.engine == "torch":
            write_program(traced, network.state_dict(keep_vars=True), path)
        else:
            from ..passes.onnx_export import write_onnx  # A torch export needs no ONNX package.

            model = traced if graph.traces is None else traced.clone()
            write_onnx(model, traced_weights(network), path, spec.cpu_kernels)
    if spec.cpu_kernels:
        copy_libraries(path.parent)
    return replace(spec, weight_bytes=sum(weight.nbytes for weight in network.state_dict().values()))


def _float32_state(graph: Graph) -> list[str]:
    """Names the parts of the KV cache whose attention layers stay in float32."""
    attention = [name for name, layer in graph.network.named_modules() if isinstance(layer, CachedAttention)]
    # The state is the keys and then the values of each such layer.
    layers = dict(zip(graph.state, (name for name in attention for _ in range(2)), strict=False))
    return [name for name, layer in layers.items() if layer in graph.float32_layers]


def _trace(graph: Graph, network: nn.Module, spec: GraphSpec, target: Target) -> Any:
    """Returns a torch program or an ONNX model, which may hold the weights of a graph that shares it."""
    traces = {} if graph.traces is None else graph.traces
    layouts = [(weight.shape, weight.stride()) for weight in network.state_dict().values()]
    key = f"{target}{layouts}{spec.float32_layers}{spec.cpu_kernels}"
    if key not in traces:
        traces[key] = (trace_to_program if target.engine == "torch" else trace_to_onnx)(graph, network, spec)
    return traces[key]
