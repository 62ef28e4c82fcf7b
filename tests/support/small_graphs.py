"""Makes graphs of a layer or two with heads of the real size, which trace and build in seconds."""

import warnings
from dataclasses import replace

import torch
from torch import nn

from indextts_export.graphs.graph import Axis, Graph, Input, flags, floats, named, sized
from indextts_export.networks.attention import CachedAttention, FullAttention, ResizedAttention
from indextts_export.networks.gpt import Gpt, GptSize
from indextts_export.passes.lowering import lower, lowering_for
from indextts_export.passes.onnx_export import to_onnx, write_onnx
from indextts_export.passes.onnx_functions import OnnxFunctions
from indextts_export.repository.graph_file import describe
from indextts_runtime.engines.kv_cache import PREFILL_SPAN
from indextts_runtime.manifest.specs import GraphSpec


class Narrowed(nn.Module):
    """Gives attention its inputs in `dtype`, as export does."""

    def __init__(self, attention, dtype):
        super().__init__()
        self.attention, self.dtype = attention, dtype


class Full(Narrowed):
    """Attends to every visible key, with no cache."""

    def forward(self, query, key, value, visible=None):
        return self.attention(*(x.to(self.dtype) for x in (query, key, value)), visible).float()


class Cached(Narrowed):
    """Attends through a KV cache."""

    def forward(self, qkv, keys, values, lengths, span):
        attended, *cache = self.attention(qkv.to(self.dtype), keys, values, lengths, span)
        return attended.float(), *cache


class CacheLast(Cached):
    """A graph's state comes after its inputs."""

    def forward(self, qkv, lengths, span, keys, values):
        return super().forward(qkv, keys, values, lengths, span)


def full_graph(precision, heads, size, masked=True, queries=(1, 430, 2048)):
    batch = Axis("batch", (2, 1, 3), (1, 2, 2))
    queries, keys = Axis("queries", (5, 1, 1), queries), Axis("keys", (7, 1, 1), (87, 860, 2048))
    inputs = {
        "query": floats(batch, queries, heads * size),
        "key": floats(batch, keys, heads * size),
        "value": floats(batch, keys, heads * size),
    }
    if masked:
        inputs["visible"] = flags(1, batch, keys)
    return Graph("full", [], Full(FullAttention(heads), getattr(torch, precision)), inputs, ["attended"])


def cached_graph(precision, heads, size, capacity, is_resized=False):
    """Its profiles are the talker's: steps of many sequences, and one prompt."""
    sequences = Axis("sequences", (3, 1, 1), (1, 8, 64))
    rows, span = Axis("rows", (5, 1, 1), (1, 1, 1)), Axis("span", (7, 1, 1), (1, capacity, capacity))
    inputs = {
        "qkv": floats(sequences, rows, 3 * heads * size),
        "lengths": Input((sequences,), lambda shape, _: torch.full(shape, 7, dtype=torch.int32)),
        "span": Input((span,), lambda shape, _: torch.arange(shape[0], dtype=torch.int32)),
    }
    if is_resized:
        capacity = Axis("capacity", (64, 64, 64), (64, capacity, capacity))
    cache = dict.fromkeys(("keys", "values"), (sequences, heads, capacity, size))
    prefill = {"sequences": (1, 1, 1), "rows": (2, 48, 640), "span": (2, 48, 640)}
    network = CacheLast(
        (ResizedAttention if is_resized else CachedAttention)(heads), getattr(torch, precision)
    )
    return Graph("cached", [], network, inputs, ["attended"], cache, profiles=({}, prefill))


def talker_graph(precision):
    """Two layers of the full-size talker, with attention alone in `precision`."""
    heads, size, capacity = 20, 64, 2432
    graph = cached_graph(precision, heads, size, capacity, is_resized=True)
    network = Gpt(GptSize(heads * size, heads, 2, 8, 8, 1, 64, 8))
    for layer in network.layers:
        layer.attention = Cached(layer.attention, getattr(torch, precision))
        layer.feed_forward = nn.Identity()  # Most of the weights, and so of the time.
    inputs = {"rows": floats(*graph.inputs["qkv"].shape[:2], heads * size)}
    inputs |= {name: graph.inputs[name] for name in ("lengths", "span")}
    cache = {f"{kind}_{layer}": graph.state[kind] for layer in range(2) for kind in graph.state}
    steps, prefill = graph.profiles
    graph = replace(graph, profiles=(steps, prefill | {"span": (PREFILL_SPAN,) * 3}))
    return replace(graph, network=network, inputs=inputs, outputs=["logits", "latent"], state=cache)


def write(graph, target, root, cache_precision=None):
    """Lowers a graph and writes it as ONNX under `root`."""
    network = lower(graph.network, lowering_for(target)).eval()
    dtype = getattr(torch, cache_precision or target.precision)
    state = [torch.empty(sized(shape, 0), dtype=dtype) for shape in graph.state.values()]
    example = (*graph.example(0).values(), *state)
    shapes = [*(each.shape for each in graph.inputs.values()), *graph.state.values()]
    dynamic = torch.export.ShapesCollection()
    for tensor, shape in zip(example, shapes, strict=True):
        dynamic[tensor] = {i: torch.export.Dim.DYNAMIC for i, n in enumerate(shape) if isinstance(n, Axis)}
    path = f"model/1/{graph.name}.onnx"
    (root / path).parent.mkdir(parents=True)
    with warnings.catch_warnings(action="ignore"):
        program = torch.export.export(
            network, example, dynamic_shapes=dynamic.dynamic_shapes(network, example)
        )
        write_onnx(to_onnx(graph, program, OnnxFunctions()), {}, root / path, kernels=False)
    return GraphSpec(
        path=path,
        models=[],
        precision=target.precision,
        inputs={name: named(each.shape) for name, each in graph.inputs.items()},
        state={name: named(shape) for name, shape in graph.state.items()},
        outputs=graph.outputs,
        limits=graph.limits(),
        replayable=False,
        weight_bytes=0,
        tolerance=0,
        gives_new_state=describe(replace(graph, models=["model"]), target).gives_new_state,
    )
