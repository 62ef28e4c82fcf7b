"""Each engine's attention, with scores as large as trained weights give and far larger.

The reference is the plain module in float64. ONNX Runtime computes the GPUs' graphs too, on the CPU.
"""

import copy

import numpy as np
import onnx
import pytest
import torch

from indextts_export.graphs.target import Target
from indextts_export.passes.lowering import lower, lowering_for
from indextts_runtime.engines.onnx_cpu import OnnxCpu
from tests.support.small_graphs import cached_graph, full_graph, write
from tests.support.tiers import slow

pytestmark = pytest.mark.heavy
HEADS, CAPACITY = 2, 192
SCORES = [0, 5e4, -5e4, 1e6, -1e6, 1e8, -1e8]
FORMS = [
    ("onnxruntime", "float32", "cpu", 64),
    ("onnxruntime", "float16", "cpu", 64),
    slow("onnxruntime", "float32", "cuda", 64),
    ("onnxruntime", "float16", "cuda", 64),
    slow("onnxruntime", "float16", "cuda", 18),
    slow("tensorrt", "float32", "cuda", 64),
    ("tensorrt", "float16", "cuda", 64),
    slow("tensorrt", "float16", "cuda", 18),
    ("torch", "float32", "cpu", 64),
    ("torch", "float16", "cpu", 64),
    ("torch", "bfloat16", "cpu", 64),
]
every_form = pytest.mark.parametrize(("engine", "precision", "device", "size"), FORMS)


def runner(graph, target, root):
    """Runs the lowered graph on named tensors. The cache among them is updated in place."""
    if target.engine == "torch":
        network = lower(graph.network, lowering_for(target))
        return lambda tensors: first(network(*tensors.values()))
    spec = write(graph, target, root)
    engine = OnnxCpu(threads=1).open(root / spec.path, spec)

    def run(tensors):
        arrays = {name: x.numpy() for name, x in tensors.items()}
        bound = engine.with_state({name: arrays[name] for name in spec.state})
        return torch.from_numpy(bound.run(arrays)["attended"])

    return run


def first(result):
    return result[0] if isinstance(result, tuple) else result


def in_float64(graph, tensors):
    plain = copy.copy(graph.network)
    plain.dtype = torch.float64
    return first(plain(*(x.double() if x.is_floating_point() else x for x in tensors.values())))


def hostile(score, visible, queries, size, dtype):
    """Queries, keys and values, [batch, time, heads, size], whose visible scores lie close to `score`.

    Hidden keys score higher by its size. The visible ones differ by about 1 where float32 can tell such
    scores apart to two places, so that a coarser sum shows. Past that they are equal, and share the weight.
    """
    random = torch.Generator().manual_seed(0)
    batch, keys = visible.shape
    query, key, value = (torch.randn(batch, n, HEADS, size, generator=random) for n in (queries, keys, keys))
    if abs(score) > 1e5:
        query.zero_()
    query[..., -1] = large = 2.0 ** round(np.log2(1 + 9 * abs(score)) / 2)
    key[..., -1] = torch.where(visible, score, score + abs(score))[:, :, None] * size**0.5 / large
    value[~visible] = 1000
    return (x.to(dtype).float() for x in (query, key, value))


def assert_close(result, expected, score, dtype):
    """Allows the rounding of the result, and that of float32 scores unless they are all equal."""
    allowed = 8 * torch.finfo(dtype).eps + (2 * abs(score) * 2**-23 if abs(score) <= 1e5 else 0)
    error = ((result - expected).norm() / expected.norm()).item()
    assert error < allowed, f"at scores of {score:g}"


@every_form
def test_padding_is_hidden_whatever_the_scores(tmp_path, engine, precision, device, size):
    graph, dtype = full_graph(precision, HEADS, size), getattr(torch, precision)
    run = runner(graph, Target(engine, precision, device), tmp_path)
    for paddings in ([0, 3, 140, 149], [0]):  # Padding can cover whole tiles, and leave only the last key.
        visible = torch.arange(150) >= torch.tensor(paddings)[:, None]
        for score in SCORES:
            parts = (x.flatten(2) for x in hostile(score, visible, 21, size, dtype))
            tensors = dict(zip(graph.inputs, [*parts, visible], strict=True))
            assert_close(run(tensors), in_float64(graph, tensors), score, dtype)


@every_form
def test_stale_and_later_keys_are_hidden_whatever_the_scores(tmp_path, engine, precision, device, size):
    graph, dtype = cached_graph(precision, HEADS, size, CAPACITY, is_resized=True), getattr(torch, precision)
    run = runner(graph, Target(engine, precision, device), tmp_path)
    for rows, lengths, span in [(1, [1, 70, 150], 160), (40, [40], 40)]:
        lengths = torch.tensor(lengths, dtype=torch.int32)
        # In a prompt it is the last key that scores highest, which every row before it must not see.
        visible = torch.arange(CAPACITY) < lengths[:, None] - int(rows > 1)
        for score in SCORES:
            query, key, value = hostile(score, visible, rows, size, dtype)
            new = torch.arange(len(lengths))[:, None], lengths[:, None] + torch.arange(-rows, 0)
            qkv = torch.cat([x.flatten(2) for x in (query, key[new], value[new])], dim=2)
            key[new] = value[new] = 0
            tensors = {"qkv": qkv, "lengths": lengths, "span": torch.arange(span, dtype=torch.int32)}
            tensors["keys"], tensors["values"] = (
                x.transpose(1, 2).contiguous().to(dtype) for x in (key, value)
            )
            checked = slice(max(rows - 1, 1))
            expected = in_float64(graph, tensors)[:, checked]
            assert_close(run(tensors)[:, checked], expected, score, dtype)


def attention_nodes(graph):
    """Each attention operator, in the branches too, with the type of its result and whether it has a mask."""
    for node in graph.node:
        if "Attention" in node.op_type:
            types = {
                value.name: value.type.tensor_type.elem_type for value in [*graph.value_info, *graph.output]
            }
            yield node.op_type, onnx.TensorProto.DataType.Name(types[node.output[0]]), len(node.input) > 3
        for attribute in node.attribute:
            yield from attention_nodes(attribute.g)


@pytest.mark.parametrize(("precision", "half"), [("float16", "FLOAT16"), ("bfloat16", "BFLOAT16")])
def test_onnx_runtime_gets_no_mask_in_half_precision_on_a_gpu(tmp_path, precision, half):
    """It would store the scores in that type. A CPU computes them in float32, so it cannot show this."""
    spec = write(full_graph(precision, HEADS, 64), Target("onnxruntime", precision, "cuda"), tmp_path)
    graph = onnx.load(tmp_path / spec.path).graph
    assert set(attention_nodes(graph)) == {("Attention", "FLOAT", True), ("MultiHeadAttention", half, False)}
    # A request alone must not pay for the mask, which has a row for each query.
    assert not {node.op_type for node in graph.node} & {"Attention", "Expand"}


@pytest.mark.parametrize(("layer", "is_fused"), [("float16", True), ("float32", False)])
def test_only_half_layers_get_the_cache_operator_that_has_no_float32_kernel_on_a_gpu(
    tmp_path, layer, is_fused
):
    graph = cached_graph(layer, HEADS, 64, CAPACITY)
    spec = write(graph, Target("onnxruntime", "float16", "cuda"), tmp_path, cache_precision=layer)
    operators = {node.op_type for node in onnx.load(tmp_path / spec.path).graph.node}
    assert ("GroupQueryAttention" in operators) == is_fused
