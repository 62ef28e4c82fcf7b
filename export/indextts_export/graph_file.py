"""Writes one graph for a target, checks it against its torch network, and stores that check for servers."""

import gc
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils._pytree import tree_map_only

from indextts_runtime.engines.base import Device
from indextts_runtime.engines.self_check import Trial, largest_error, relative_error, save_trials
from indextts_runtime.manifest import GraphFacts

from .errors import ExportError
from .graph import Axis, Graph, named, sized
from .int8 import quantize, quantizes
from .lowering import lower, lowering_for
from .precision import narrow
from .target import Target

# Relative L2. In float32, rounding gives about 1e-6, and a wrong shape or operator 1e-2 or more.
EXPORT_TOLERANCE = 2e-4
DEVICE_TOLERANCE = 1e-3  # A GPU's convolutions round more.
# How far half precision and int8 may stray depends on the weights, so it is measured, and more is allowed.
ROUNDING_MARGIN = 4
ROUNDING_LIMIT = 0.5  # Past this a check could no longer tell rounding from a fault.


def write_graph(graph: Graph, target: Target, root: Path) -> tuple[GraphFacts, float | None]:
    """Also returns the error found, or None if the graph cannot run on this machine."""
    precision = "float32" if graph.always_float32 else target.precision
    trials = _trials(graph, graph.network)
    if not all(np.isfinite(array).all() for trial in trials for array in trial.outputs.values()):
        raise ExportError(f"graph '{graph.name}' gives NaN or infinity; its weights are damaged")

    network, tolerance = narrow(lower(graph.network, lowering_for(target)), precision), None
    if precision != "float32":
        least = torch.finfo(getattr(torch, precision)).eps
        tolerance = _tolerance(
            graph, narrow(graph.network, precision, imitate=True), precision, trials, least
        )
    elif target.is_int8 and quantizes(network):
        tolerance = _tolerance(graph, quantize(graph.network, imitate=True), "int8", trials, DEVICE_TOLERANCE)
        network = quantize(network)
    path = Path(graph.models[0], "1", graph.name + (".pt2" if target.engine == "torch" else ".onnx"))
    (root / path).parent.mkdir(parents=True, exist_ok=True)
    with _tracing():
        _save(graph, network, replace(target, precision=precision), root / path)
    facts = GraphFacts(
        path=str(path),
        models=graph.models,
        precision=precision,
        inputs={name: named(spec.shape) for name, spec in graph.inputs.items()},
        state={name: named(shape) for name, shape in graph.state.items()},
        outputs=graph.outputs,
        limits=graph.limits(),
        replayable=target.replays(graph),
        weight_bytes=sum(tensor.nbytes for tensor in network.state_dict().values()),
        tolerance=tolerance or DEVICE_TOLERANCE,
    )
    served = [t for t in trials if facts.profile_for({k: v.shape for k, v in t.inputs.items()}) is not None]
    save_trials(root / path, served)

    device = _checking_device(replace(target, precision=precision))
    if device is None:
        return facts, None
    error = largest_error(device, device.open(root / path, facts), facts, trials)
    if not error <= (tolerance or EXPORT_TOLERANCE):
        raise ExportError(f"graph '{graph.name}' differs from its network by {error:.1e} at untraced shapes")
    return facts, error


@torch.inference_mode()
def _trials(graph: Graph, network: nn.Module) -> list[Trial]:
    state = [torch.zeros(sized(shape, 2)) for shape in graph.state.values()]
    trials = []
    for index in (1, 2):
        example = graph.example(index)
        batch = len(next(iter(example.values())))
        result = network(*example.values(), *(buffer[:batch] for buffer in state))
        outputs = dict(zip(graph.outputs, result if isinstance(result, tuple) else [result], strict=False))
        trials.append(Trial(*({name: x.numpy() for name, x in part.items()} for part in (example, outputs))))
    return trials


def _tolerance(graph: Graph, rounded: nn.Module, precision: str, exact: list[Trial], least: float) -> float:
    pairs = zip(_trials(graph, rounded), exact, strict=True)
    error = float(
        np.max([relative_error(a.outputs[name], b.outputs[name]) for a, b in pairs for name in graph.outputs])
    )
    if not error < ROUNDING_LIMIT / 2:
        found = f"changes it by {error:.0%}" if math.isfinite(error) else "overflows"
        option = "--preset" if precision == "int8" else "--precision"
        raise ExportError(
            f"graph '{graph.name}' cannot run in {precision}, which {found}; try another {option}"
        )
    return min(max(ROUNDING_MARGIN * error, least), ROUNDING_LIMIT)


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


def _trace(graph: Graph, network: nn.Module, precision: str) -> torch.export.ExportedProgram:
    # Tracing reads no values, so the state's pages are never touched.
    state = [torch.empty(sized(shape, 0), dtype=getattr(torch, precision)) for shape in graph.state.values()]
    example = (*graph.example(0).values(), *state)
    dynamic = torch.export.ShapesCollection()
    shapes = [*(spec.shape for spec in graph.inputs.values()), *graph.state.values()]
    for tensor, shape in zip(example, shapes, strict=True):
        dynamic[tensor] = {i: torch.export.Dim.DYNAMIC for i, n in enumerate(shape) if isinstance(n, Axis)}
    return torch.export.export(network, example, dynamic_shapes=dynamic.dynamic_shapes(network, example))


def _save(graph: Graph, network: nn.Module, target: Target, path: Path) -> None:
    if path.suffix == ".pt2":
        program = _trace(graph, network, target.precision)
        _slim(program)
        torch.export.save(program, path)
        return
    from .onnx_export import to_onnx, write_onnx  # Here, because a torch export needs no ONNX package.
    from .stencils import Stencils

    stencils = Stencils()
    network, traces = stencils.apply(network), {} if graph.traces is None else graph.traces
    weights = network.state_dict()
    if (form := f"{target}{[weight.shape for weight in weights.values()]}") not in traces:
        traces[form] = to_onnx(graph, _trace(graph, network, target.precision), stencils)
    write_onnx(traces[form], weights, path, fast_convolutions=target.is_onnx_cpu and graph.convolves_much)


def _slim(program: torch.export.ExportedProgram) -> None:
    """Drops what only a compiler would read. Symbolic shapes would take most of the loading time."""
    program.example_inputs = None
    for node in [node for node in program.graph.nodes if node.op == "call_function"]:
        if node.target is torch.ops.aten._assert_tensor_metadata.default:
            program.graph.erase_node(node)
        elif "val" in node.meta:
            node.meta = {"val": tree_map_only(torch.Tensor, lambda x: x.new_empty(()), node.meta["val"])}


def _checking_device(target: Target) -> Device | None:
    """TensorRT's graphs are standard ONNX, so ONNX Runtime checks those too."""
    if target.engine == "torch":
        from indextts_runtime.engines.torch_program import TorchDevice

        return TorchDevice(target.device if torch.cuda.is_available() else "cpu")
    from indextts_runtime.engines.onnx_cpu import OnnxCpu

    return None if target.precision == "bfloat16" else OnnxCpu()
