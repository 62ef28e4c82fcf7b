"""Converts a traced program to ONNX, and saves it with its weights."""

from collections.abc import Mapping
from pathlib import Path

import torch
from onnxscript import ir, optimizer
from onnxscript.ir.passes.common import CommonSubexpressionEliminationPass

from indextts_runtime.manifest.specs import updated

from ..graphs.graph import Graph
from .kernel_rewrites import use_kernels
from .onnx_conversion import convert
from .onnx_functions import DOMAIN, OnnxFunctions
from .onnx_rewrites import branch_on_batch_size, forget_lengths

PAGE_BYTES = 4096


def to_onnx(graph: Graph, program: torch.export.ExportedProgram, functions: OnnxFunctions) -> ir.Model:
    """Converts the program to one model, with the graph's tensor names and with every function inlined."""
    inputs = [*graph.inputs, *graph.state]
    outputs = [*graph.outputs, *map(updated, graph.state)]
    model = convert(program, inputs, outputs)
    functions.define(model)
    optimizer.inline(model)
    model.opset_imports.pop(DOMAIN, None)
    return model


def write_onnx(model: ir.Model, weights: Mapping[str, torch.Tensor], path: Path, kernels: bool) -> None:
    """Puts `weights` into the model, optimises it in place, and saves it. They go in `<path>.data`."""
    for name, value in model.graph.initializers.items():
        if name in weights:
            value.const_value = ir.tensor(weights[name], name=name)
    if any(value.name == "margins" for value in model.graph.inputs):
        forget_lengths(model.graph)
    optimizer.fold_constants(model)
    optimizer.remove_unused_nodes(model)
    for node in model.graph:
        node.metadata_props.clear()
    branch_on_batch_size(model.graph)
    if any((node.domain, node.op_type) == ("", "Attention") for node in model.graph):
        # Each layer traces its own copy of the mask, and TensorRT would run several kernels to prepare each.
        CommonSubexpressionEliminationPass()(model)
    if kernels:
        use_kernels(model.graph)
        optimizer.remove_unused_nodes(model)
    # Our kernels read the weights where the file has them, and a vector across two cache lines is slow.
    alignment = PAGE_BYTES if kernels else None
    ir.save(model, path, external_data=f"{path.name}.data", alignment=alignment, align_threshold=PAGE_BYTES)
