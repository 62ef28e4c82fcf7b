"""Rewrites nodes of a traced ONNX graph into forms that ONNX Runtime runs faster."""

from typing import Any

from onnxscript import ir

from .onnx_attention import IF_BATCH


def convolve_in_2d(graph: ir.Graph) -> None:
    """Turns each 1D convolution into a 2D one of height 1, for which ONNX Runtime has faster kernels."""
    height_axis = ir.node("Constant", [], {"value_ints": [2]})
    graph.insert_before(graph[0], height_axis)
    convolutions = [node for node in graph if _is_1d_convolution(node)]
    for node in convolutions:
        before, after = node.attributes.get_ints("pads", [0, 0])
        attributes: dict[str, Any] = {
            "dilations": [1, *node.attributes.get_ints("dilations", [1])],
            "strides": [1, *node.attributes.get_ints("strides", [1])],
            "pads": [0, before, 0, after],
            "group": node.attributes.get_int("group", 1),
        }
        x, weight, *bias = node.inputs
        tape = ir.tape.Tape()
        x = tape.op("Unsqueeze", [x, *height_axis.outputs])
        weight = tape.op("Unsqueeze", [weight, *height_axis.outputs])
        convolved = tape.op("Conv", [x, weight, *bias], attributes)
        result = tape.op("Squeeze", [convolved, *height_axis.outputs])
        ir.convenience.replace_nodes_and_values(graph, node, [node], tape.nodes, node.outputs, [result])


def _is_1d_convolution(node: ir.Node) -> bool:
    if node.op_type != "Conv":
        return False
    weight = node.inputs[1]
    return weight is not None and weight.const_value is not None and len(weight.const_value.shape) == 3


def branch_on_batch_size(graph: ir.Graph) -> None:
    """Turns each IfBatch into an If, so that only the chosen form of attention is computed."""
    placeholders = [node for node in graph if node.op_type == IF_BATCH]
    if not placeholders:
        return
    batch_size = ir.node("Shape", [graph.inputs[0]], {"end": 1})
    one = ir.node("Constant", [], {"value_ints": [1]})
    is_batch = ir.node("Greater", [*batch_size.outputs, *one.outputs])
    graph.insert_before(graph[0], [batch_size, one, is_batch])
    for node in placeholders:
        branches = {}
        for branch, result in zip(("then_branch", "else_branch"), node.inputs, strict=True):
            assert result is not None
            nodes = _needed_only_for(graph, result)
            graph.remove(nodes)
            branches[branch] = ir.Graph([], [result], nodes=nodes, name=f"{node.name}_{branch}")
        choice = ir.node("If", is_batch.outputs, branches)
        ir.convenience.replace_nodes_and_values(graph, node, [node], [choice], node.outputs, choice.outputs)


def _needed_only_for(graph: ir.Graph, result: ir.Value) -> list[ir.Node]:
    """Returns the node that gives `result`, and the earlier ones that serve it alone, in graph order."""
    found: list[ir.Node] = []
    for node in reversed(graph):
        readers = node.successors()
        if node is result.producer() or (readers and all(reader in found for reader in readers)):
            found.append(node)
    return found[::-1]
