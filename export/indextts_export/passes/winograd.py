"""Rewrites an ONNX graph's wide convolutions by Winograd's method, which needs 40% of the multiplications.

On a CPU they already run at the processor's limit, so only less arithmetic can make them faster.

Four outputs of k taps are a product of two polynomials, so k + 3 values of that product fix them. Each value
is one matrix product over the channels. The result differs from the convolution's only by rounding.
"""

import math
from dataclasses import dataclass

import numpy as np
from onnxscript import ir

TILE = 4  # This many outputs are computed together.
# The polynomials are evaluated at these points and at infinity. More points would round too much.
POINTS = (0, 1, -1, 2, -2, 1 / 2, -1 / 2, 4 / 3, -3 / 4)
MAX_TAPS = len(POINTS) + 2 - TILE  # A longer kernel is cut into parts.
LEAST_CHANNELS = 96  # With fewer, the transforms cost more than they save.


@dataclass(frozen=True)
class Transforms:
    """Holds the matrices that take inputs to the points, multiply them there, and bring outputs back."""

    inputs: np.ndarray  # [points, parts, window]
    weights: np.ndarray  # [points, outputs, parts * channels]
    outputs: np.ndarray  # [points, TILE]


def transforms(weight: np.ndarray) -> Transforms:
    """Computes the transforms for a convolution whose weight is [outputs, channels, taps]."""
    outputs, channels, all_taps = weight.shape
    parts = math.ceil(all_taps / MAX_TAPS)
    taps = math.ceil(all_taps / parts)
    points = taps + TILE - 1

    def evaluation(terms: int) -> np.ndarray:
        """Returns the matrix that evaluates a polynomial at each point, the last of which is infinity."""
        return np.vstack([np.vander(POINTS[: points - 1], terms, increasing=True), np.eye(terms)[-1]])

    inputs = np.zeros((points, parts, parts * taps + TILE - 1))
    for part in range(parts):
        start = part * taps
        inputs[:, part, start : start + points] = np.linalg.inv(evaluation(points)).T
    padded = np.pad(weight, [(0, 0), (0, 0), (0, parts * taps - all_taps)])
    by_tap = padded.reshape(outputs, channels, parts, taps).transpose(3, 0, 2, 1)
    weights = np.tensordot(evaluation(taps), by_tap, 1).reshape(points, outputs, -1)
    return Transforms(*(np.ascontiguousarray(x, np.float32) for x in (inputs, weights, evaluation(TILE))))


def rewrite_convolutions(graph: ir.Graph) -> None:
    convolutions = [node for node in graph if _is_worth_rewriting(node)]
    for node in convolutions:
        weight = node.inputs[1]
        assert weight
        tape = ir.tape.Tape()
        result = _convolve(node, graph, tape)
        ir.convenience.replace_nodes_and_values(graph, node, [node], tape.nodes, node.outputs, [result])
        if not weight.uses():
            del graph.initializers[str(weight.name)]


def _is_worth_rewriting(node: ir.Node) -> bool:
    if node.op_type != "Conv":
        return False
    weight = node.inputs[1]
    if not weight or not weight.is_initializer() or weight.const_value is None:
        return False
    shape = weight.const_value.shape.numpy()
    strides = list(node.attributes.get_ints("strides", [1]))
    if len(shape) != 3 or strides != [1] or node.attributes.get_int("group", 1) != 1:
        return False
    outputs, channels, taps = shape
    return min(outputs, channels) >= LEAST_CHANNELS and taps >= 3


def _convolve(node: ir.Node, graph: ir.Graph, tape: ir.tape.Tape) -> ir.Value:
    """Adds the nodes that replace one convolution to the tape, and returns their result."""
    x, weight = node.inputs[:2]
    bias = node.inputs[2] if len(node.inputs) > 2 else None
    assert x and weight and weight.const_value is not None
    outputs, channels, taps = weight.const_value.shape.numpy()
    (dilation,) = node.attributes.get_ints("dilations", [1])
    before, after = node.attributes.get_ints("pads", [0, 0])
    matrices = transforms(weight.const_value.numpy())
    points, parts, window = matrices.inputs.shape

    def op(kind: str, *inputs: ir.Value | np.ndarray | list[int], **attributes: int | list[int]) -> ir.Value:
        values = [value if isinstance(value, ir.Value) else constant(np.asarray(value)) for value in inputs]
        return tape.op(kind, values, attributes)

    def constant(array: np.ndarray) -> ir.Value:
        name = f"{node.name}_{len(graph.initializers)}"
        value = ir.val(name, const_value=ir.tensor(array, name=name))
        graph.register_initializer(value)
        return value

    length = op("Add", op("Shape", x, start=2), [before + after - dilation * (taps - 1)])
    # Zeros fill up the last tile, and the taps that were added to even out the parts.
    filling = op("Mod", op("Neg", length), [TILE * dilation])
    extra = after + dilation * (window - taps - TILE + 1)
    x = op("Pad", x, op("Concat", [0, 0, before, 0, 0], op("Add", filling, [extra]), axis=0))
    if dilation > 1:  # A dilated convolution is a plain one on each of the interleaved sequences.
        x = op("Transpose", op("Reshape", x, [0, 0, -1, dilation]), perm=[0, 1, 3, 2])
    x = op("Reshape", x, [0, 1, channels * dilation, -1])
    # The next three products transform the inputs, apply the weights, and transform the outputs back.
    x = op("Conv", x, matrices.inputs.reshape(points * parts, 1, 1, window), strides=[1, TILE])
    x = op("MatMul", matrices.weights, op("Reshape", x, [0, points, parts * channels, -1]))
    x = op("MatMul", op("Transpose", op("Reshape", x, [0, 0, -1]), perm=[0, 2, 1]), matrices.outputs)
    if dilation > 1:
        x = op("Transpose", op("Reshape", x, [0, outputs, dilation, -1]), perm=[0, 1, 3, 2])
    x = op("Slice", op("Reshape", x, [0, outputs, -1]), [0], length, [2])
    return op("Add", x, op("Unsqueeze", bias, [1])) if bias else x
