"""Exports PersonaPlex's depformer: maps its tensors' official names, and describes a graph for each step."""

from dataclasses import replace
from functools import partial

import torch

from indextts_runtime.companions.depformer import STREAMS, step_graph

from ..checkpoint.tensor_file import TensorFile
from ..checkpoint.weights import StackedPart, Table, load
from ..errors import ExportError
from ..graphs.graph import Axis, Graph, counting, flags, floats, integers, kv_cache, listed
from ..graphs.sampling import sampler_graph
from ..networks.depformer import DepformerSize, DepformerStep
from .recipe import Recipe

MODEL = "personaplex_depformer"
HEADS = 16  # No tensor's shape gives this number.
FIRST_QKV = "depformer.layers.0.self_attn.in_proj_weight"
# A batch holds at most this many frames. The runtime reads that from the graphs' profiles in the manifest.
MAX_FRAMES = 32
FRAMES = Axis("frames", examples=(3, 1, 2), limits=(1, 8, MAX_FRAMES))


def names(file: TensorFile, step: int, stored_steps: int) -> Table:
    """Returns the table of names for one step, in a file that stores weights for `stored_steps` steps."""

    def numbered(pattern: str, index: int) -> str:
        """Names entry `index`. A file of 8 steps may lack the later ones, which repeat the earlier."""
        name = pattern.format(index)
        return name if f"{name}.weight" in file else pattern.format(index % stored_steps)

    def gating(part: str, layer: int) -> str:
        return numbered(f"depformer.layers.{layer}.gating.{{}}.{part}", step)

    stacked = partial(StackedPart, part=step % stored_steps, parts=stored_steps)
    return {
        "project": numbered("depformer_in.{}", step),
        "tokens": numbered("depformer_emb.{}", step - 1) if step else "depformer_text_emb",
        "layers.#.attention_norm": "depformer.layers.{}.norm1",
        "layers.#.qkv.weight": stacked("depformer.layers.{}.self_attn.in_proj_weight"),
        "layers.#.out.weight": stacked("depformer.layers.{}.self_attn.out_proj.weight"),
        "layers.#.gate_norm": "depformer.layers.{}.norm2",
        "layers.#.up": partial(gating, "linear_in"),
        "layers.#.down": partial(gating, "linear_out"),
        "head": numbered("linears.{}", step),
    }


def measure(file: TensorFile, heads: int) -> DepformerSize:
    """Works out the depformer's dimensions from the shapes of its tensors."""
    width = file.size("depformer.layers.0.norm1.alpha", 2)
    if heads < 1 or width % heads:
        raise ExportError(f"--heads must divide the depformer's width of {width}, and {heads} does not")
    return DepformerSize(
        hidden=file.size("depformer_in.0.weight", 1),
        width=width,
        inner=file.size("depformer.layers.0.gating.0.linear_out.weight", 1),
        heads=heads,
        layers=file.count("depformer.layers."),
        codes=file.size("linears.0.weight"),
        text_tokens=file.size("depformer_text_emb.weight") - 1,
    )


def load_steps(file: TensorFile, size: DepformerSize) -> list[DepformerStep]:
    stored_steps = _stored_steps(file, size)
    steps = []
    for step in range(STREAMS):
        vocabulary = size.text_tokens if step == 0 else size.codes
        steps.append(load(partial(DepformerStep, size, vocabulary), (file, names(file, step, stored_steps))))
    return steps


def _stored_steps(file: TensorFile, size: DepformerSize) -> int:
    """Says how many steps have attention weights of their own: all of them, or only the first half."""
    half = STREAMS // 2
    return half if file.size(FIRST_QKV) == half * 3 * size.width else STREAMS


def load_graphs(file: TensorFile, heads: int = HEADS) -> tuple[list[Graph], dict[str, int]]:
    size = measure(file, heads)
    steps = load_steps(file, size)
    token = integers(-1, min(size.codes, size.text_tokens), FRAMES)
    inputs = {
        "hidden": floats(FRAMES, size.hidden),
        "picked": token,
        "target": token,
        "provided": flags(0.5, FRAMES),
        # The checked examples are a frame's first step, and then its second beside another frame's first.
        "lengths": listed([[5, 5, 5], [1], [2, 1]], FRAMES),
        "span": counting(Axis("span", examples=(5, 1, 2), limits=(1, 8, STREAMS))),
    }
    cache = kv_cache(size.layers, FRAMES, heads, STREAMS, size.width // heads)
    first = Graph(step_graph(0), [MODEL], steps[0], inputs, ["logits"], cache, replay="always", traces={})
    graphs = [replace(first, name=step_graph(step), network=network) for step, network in enumerate(steps)]
    graphs.append(sampler_graph([MODEL], torch.ones(size.codes, dtype=torch.bool), FRAMES))
    return graphs, {"codes": size.codes, "text_tokens": size.text_tokens}


PERSONAPLEX = Recipe(
    model=MODEL,
    repository="nvidia/personaplex-7b-v1",
    files=("model.safetensors",),
    prefixes=("depformer", "linears."),
    load=load_graphs,
    workspace_mb=200,
)
