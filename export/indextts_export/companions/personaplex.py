"""PersonaPlex's depformer: its tensors' official names, and a graph for each of its steps."""

from dataclasses import replace
from functools import partial

import torch

from indextts_runtime.companions.depformer import STREAMS, step_graph

from ..checkpoint.tensor_file import TensorFile
from ..checkpoint.weights import Rows, Table, load
from ..errors import ExportError
from ..graphs.graph import Axis, Graph, Input, flags, floats, integers
from ..graphs.indextts import sampler_graph
from ..networks.depformer import DepformerSize, DepformerStep
from .recipe import Recipe

MODEL = "personaplex_depformer"
HEADS = 16  # No shape tells it.
FIRST_QKV = "depformer.layers.0.self_attn.in_proj_weight"
MAX_FRAMES = 32  # In a batch. The runtime reads it from the graphs' profiles in the manifest.
FRAMES = Axis("frames", (3, 1, 2), (1, 8, MAX_FRAMES))


def names(file: TensorFile, step: int, stored_steps: int) -> Table:
    def own(pattern: str, index: int) -> str:
        """A file of 8 steps may lack the later entries, which then repeat the earlier."""
        name = pattern.format(index)
        return name if f"{name}.weight" in file else pattern.format(index % stored_steps)

    def gating(part: str, layer: int) -> str:
        return own(f"depformer.layers.{layer}.gating.{{}}.{part}", step)

    rows = partial(Rows, part=step % stored_steps, parts=stored_steps)
    return {
        "project": own("depformer_in.{}", step),
        "tokens": own("depformer_emb.{}", step - 1) if step else "depformer_text_emb",
        "layers.#.attention_norm": "depformer.layers.{}.norm1",
        "layers.#.qkv.weight": rows("depformer.layers.{}.self_attn.in_proj_weight"),
        "layers.#.out.weight": rows("depformer.layers.{}.self_attn.out_proj.weight"),
        "layers.#.gate_norm": "depformer.layers.{}.norm2",
        "layers.#.up": partial(gating, "linear_in"),
        "layers.#.down": partial(gating, "linear_out"),
        "head": own("linears.{}", step),
    }


def measure(file: TensorFile, heads: int) -> DepformerSize:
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
    stored_steps = STREAMS // 2 if file.size(FIRST_QKV) == STREAMS // 2 * 3 * size.width else STREAMS
    return [
        load(
            partial(DepformerStep, size, size.codes if step else size.text_tokens),
            (file, names(file, step, stored_steps)),
        )
        for step in range(STREAMS)
    ]


def load_graphs(file: TensorFile, heads: int = HEADS) -> tuple[list[Graph], dict[str, int]]:
    size = measure(file, heads)
    steps = load_steps(file, size)
    # The checks are a first step, and then a second for that frame beside the first of another.
    span = Axis("span", (5, 1, 2), (1, 8, STREAMS))
    lengths = {3: [5, 5, 5], 1: [1], 2: [2, 1]}
    token = integers(-1, min(size.codes, size.text_tokens), FRAMES)
    inputs = {
        "hidden": floats(FRAMES, size.hidden),
        "picked": token,
        "target": token,
        "provided": flags(0.5, FRAMES),
        "lengths": Input((FRAMES,), lambda shape, _: torch.tensor(lengths[shape[0]], dtype=torch.int32)),
        "span": Input((span,), lambda shape, _: torch.arange(shape[0], dtype=torch.int32)),
    }
    slots = (FRAMES, heads, STREAMS, size.width // heads)
    cache = {f"{kind}_{layer}": slots for layer in range(size.layers) for kind in ("keys", "values")}
    first = Graph(step_graph(0), [MODEL], steps[0], inputs, ["logits"], cache, replay="always", traces={})
    return [
        *(replace(first, name=step_graph(step), network=network) for step, network in enumerate(steps)),
        sampler_graph([MODEL], torch.ones(size.codes, dtype=torch.bool), FRAMES),
    ], {"codes": size.codes, "text_tokens": size.text_tokens}


PERSONAPLEX = Recipe(
    model=MODEL,
    repository="nvidia/personaplex-7b-v1",
    files=("model.safetensors",),
    prefixes=("depformer", "linears."),
    load=load_graphs,
    workspace_mb=200,
)
