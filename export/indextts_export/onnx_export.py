"""Writes a graph as ONNX."""

import logging
import warnings
from pathlib import Path

import torch
from onnxscript import optimizer

from indextts_runtime.engine import updated

from .graph import Axis, Graph
from .onnx_lowering import ONNX_RUNTIME, lower

OPSET = 23


def write_onnx(graph: Graph, path: Path) -> None:
    """The weights go beside the graph, in `<path>.data`."""
    example = tuple(graph.example(0).values())
    shapes = torch.export.ShapesCollection()
    for tensor, spec in zip(example, graph.inputs.values(), strict=True):
        shapes[tensor] = {
            i: torch.export.Dim.DYNAMIC for i, n in enumerate(spec.shape) if isinstance(n, Axis)
        }
    network = lower(graph.network, ONNX_RUNTIME)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Notices about torch's own internals, which a user cannot act on.
        program = torch.onnx.export(
            torch.export.export(network, example, dynamic_shapes=shapes.dynamic_shapes(network, example)),
            input_names=list(graph.inputs),
            output_names=[*graph.outputs, *map(updated, graph.state)],
            opset_version=OPSET,
            optimize=False,  # Its pattern rewriting doubles the export time, and engines do their own.
            verbose=False,
        )
    assert program is not None
    optimizer.inline(program.model)
    optimizer.fold_constants(program.model)
    optimizer.remove_unused_nodes(program.model)
    for node in program.model.graph:
        node.metadata_props.clear()  # Stack traces, with the paths of this machine in them.
    program.save(path, external_data=True)
