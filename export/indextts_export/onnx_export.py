"""Writes a traced program as ONNX."""

import logging
from pathlib import Path

import torch
from onnxscript import optimizer

from indextts_runtime.engines.base import updated

from .graph import Graph

OPSET = 24


def write_onnx(graph: Graph, program: torch.export.ExportedProgram, path: Path) -> None:
    """The weights go beside the graph, in `<path>.data`."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    onnx = torch.onnx.export(
        program,
        input_names=[*graph.inputs, *graph.state],
        output_names=[*graph.outputs, *map(updated, graph.state)],
        opset_version=OPSET,
        optimize=False,  # Its pattern rewriting doubles the export time, and engines do their own.
        verbose=False,
    )
    assert onnx is not None
    optimizer.inline(onnx.model)
    optimizer.fold_constants(onnx.model)
    optimizer.remove_unused_nodes(onnx.model)
    for node in onnx.model.graph:
        node.metadata_props.clear()
    onnx.save(path, external_data=True)
