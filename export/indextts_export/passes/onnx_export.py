"""Writes a traced program as ONNX."""

import logging
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import torch
from onnxscript import ir, optimizer
from onnxscript.ir.passes.common import CommonSubexpressionEliminationPass
from torch.onnx._internal.exporter._registration import ONNXRegistry

from indextts_runtime.engines.interface import updated

from ..graphs.graph import Graph
from .onnx_attention import IF_BATCH
from .onnx_functions import DOMAIN, OnnxFunctions
from .winograd import rewrite_convolutions

OPSET = 24
# torch would compile its library of operators again for each graph, which takes a second.
ONNXRegistry.from_torchlib = staticmethod(cache(ONNXRegistry.from_torchlib))  # type: ignore[method-assign]


def to_onnx(graph: Graph, program: torch.export.ExportedProgram, functions: OnnxFunctions) -> ir.Model:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    model = _convert(program, [*graph.inputs, *graph.state], [*graph.outputs, *map(updated, graph.state)])
    functions.define(model, _convert)
    optimizer.inline(model)
    model.opset_imports.pop(DOMAIN, None)
    return model


def write_onnx(
    traced: ir.Model, weights: Mapping[str, torch.Tensor], path: Path, fast_convolutions: bool
) -> None:
    """`weights` replace those that it was traced with. They go beside the graph, in `<path>.data`."""
    model = traced.clone()
    for name, value in model.graph.initializers.items():
        if name in weights:
            value.const_value = ir.tensor(weights[name], name=name)
    optimizer.fold_constants(model)
    optimizer.remove_unused_nodes(model)
    for node in model.graph:
        node.metadata_props.clear()
    _branch_on_batch(model.graph)
    if any(node.op_type == "Attention" for node in model.graph):
        # Each layer traces its own copy of the mask, and TensorRT would run several kernels to prepare each.
        CommonSubexpressionEliminationPass()(model)
    if fast_convolutions:
        rewrite_convolutions(model.graph)
        _convolve_as_images(model.graph)
    ir.save(model, path, external_data=f"{path.name}.data")


def _convert(
    program: torch.export.ExportedProgram, inputs: list[str] | None = None, outputs: list[str] | None = None
) -> ir.Model:
    onnx = torch.onnx.export(
        program,
        input_names=inputs,
        output_names=outputs,
        opset_version=OPSET,
        optimize=False,  # Its pattern rewriting doubles the export time, and engines do their own.
        verbose=False,
    )
    assert onnx is not None
    return onnx.model


def _convolve_as_images(graph: ir.Graph) -> None:
    """ONNX Runtime has its fastest kernels only for two dimensions."""
    height = ir.node("Constant", [], {"value_ints": [2]})
    graph.insert_before(graph[0], height)
    for node in [node for node in graph if node.op_type == "Conv"]:
        weight, attributes = node.inputs[1], node.attributes
        if not weight or weight.const_value is None or len(weight.const_value.shape) != 3:
            continue
        before, after = attributes.get_ints("pads", [0, 0])
        tall = {name: [1, *attributes.get_ints(name, [1])] for name in ("dilations", "strides")}
        tape = ir.tape.Tape()
        images = [tape.op("Unsqueeze", [x, *height.outputs]) for x in node.inputs[:2]]
        settings: dict[str, Any] = {
            **tall,
            "pads": [0, before, 0, after],
            "group": attributes.get_int("group", 1),
        }
        result = tape.op("Squeeze", [tape.op("Conv", [*images, *node.inputs[2:]], settings), *height.outputs])
        ir.convenience.replace_nodes_and_values(graph, node, [node], tape.nodes, node.outputs, [result])


def _branch_on_batch(graph: ir.Graph) -> None:
    """Turns each IfBatch into an If, so that only the chosen form of attention is computed."""
    choices = [node for node in graph if node.op_type == IF_BATCH]
    if not choices:
        return
    size = ir.node("Shape", [graph.inputs[0]], {"end": 1})
    one = ir.node("Constant", [], {"value_ints": [1]})
    is_batch = ir.node("Greater", [*size.outputs, *one.outputs])
    graph.insert_before(graph[0], [size, one, is_batch])
    for node in choices:
        branches = {}
        for branch, result in zip(("then_branch", "else_branch"), node.inputs, strict=True):
            assert result is not None
            graph.remove(nodes := _needed_only_for(graph, result))
            branches[branch] = ir.Graph([], [result], nodes=nodes, name=f"{node.name}_{branch}")
        choice = ir.node("If", is_batch.outputs, branches)
        ir.convenience.replace_nodes_and_values(graph, node, [node], [choice], node.outputs, choice.outputs)


def _needed_only_for(graph: ir.Graph, result: ir.Value) -> list[ir.Node]:
    """The node that gives `result`, and those before it that nothing else reads, in the graph's order."""
    found: list[ir.Node] = []
    for node in reversed(graph):
        readers = node.successors()
        if node is result.producer() or (readers and all(reader in found for reader in readers)):
            found.append(node)
    return found[::-1]
