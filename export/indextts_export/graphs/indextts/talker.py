"""Describes the talker's graphs: the two embedders, the GPT with its KV cache, and the samplers.

Exported graphs and manifests call the GPT's input embeddings `rows`, and give that name to their axis too.
"""

import math
from functools import partial

import torch

from indextts_runtime.engines.kv_cache import SLOT_STEP
from indextts_runtime.manifest.specs import PAGE_TABLE

from ...checkpoint import names
from ...checkpoint.reader import Checkpoint
from ...checkpoint.weights import load
from ...networks.gpt import SPEED_EMBEDDINGS, CodeEmbedder, Gpt, PromptEmbedder
from ..graph import Axis, Graph, counting, floats, integers, kv_cache, listed
from ..sampling import beam_candidates_graph, sampler_graph
from ..target import Target
from .common import BATCH, DECODER
from .variants import Variant

MAX_SEQUENCES = 64
SEQUENCES = Axis("sequences", examples=(3, 1, 2), limits=(1, 8, MAX_SEQUENCES))
PAGE_POSITIONS = 16
LONGEST_BATCHED_PROMPT = 160  # This holds the voice and a segment of the default length.


def talker_graphs(source: Checkpoint, variant: Variant, target: Target) -> list[Graph]:
    allowed = _allowed_codes(source)
    return [
        _prompt_embedder_graph(source, variant),
        _code_embedder_graph(source),
        gpt_graph(source, variant, is_paged=target.engine == "torch"),
        sampler_graph(DECODER, allowed, SEQUENCES),
        beam_candidates_graph(DECODER, allowed, SEQUENCES),
    ]


def cache_capacity(source: Checkpoint, variant: Variant) -> int:
    """Returns how many positions the longest sequence takes in the KV cache."""
    longest_sequence = _longest_prompt(source, variant) + source.max_codes
    return math.ceil(longest_sequence / SLOT_STEP) * SLOT_STEP


def gpt_graph(source: Checkpoint, variant: Variant, is_paged: bool) -> Graph:
    """Describes the one graph that does both decode and prefill, with optimisation profiles for each."""
    size = source.gpt_size
    capacity = cache_capacity(source, variant)
    # The checked examples are a prefill, and then a decode step for that sequence and for a new one.
    new_positions = Axis("rows", examples=(5, 9, 1), limits=(1, 1, 1))
    inputs = {
        "rows": floats(SEQUENCES, new_positions, size.width),
        "lengths": listed([[7, 6, 5], [9], [10, 1]], SEQUENCES),
        "span": counting(Axis("span", examples=(7, 9, 10), limits=(1, 512, capacity))),
    }
    prompt_lengths = (2, 48, _longest_prompt(source, variant))
    prefill = {"sequences": (1, 1, 1), "rows": prompt_lengths, "span": prompt_lengths}
    batched_lengths = (2, 48, min(LONGEST_BATCHED_PROMPT, _longest_prompt(source, variant)))
    batched_prefill = {"sequences": (2, 2, 4), "rows": batched_lengths, "span": batched_lengths}
    head_size = size.width // size.heads
    if is_paged:
        pages = Axis("pages", examples=(11, 11, 11), limits=(2, 1024, MAX_SEQUENCES * capacity))
        state = kv_cache(size.layers, pages, PAGE_POSITIONS, size.heads, head_size)
        state[PAGE_TABLE] = (SEQUENCES, capacity // PAGE_POSITIONS)
    else:
        slot = Axis("capacity", examples=(SLOT_STEP,) * 3, limits=(SLOT_STEP, capacity, capacity))
        state = kv_cache(size.layers, SEQUENCES, size.heads, slot, head_size)
    return Graph(
        "gpt",
        DECODER,
        load(partial(Gpt, size, is_paged), (source.gpt, names.GPT)),
        inputs,
        ["logits", "latent"],
        state=state,
        profiles=({}, prefill, batched_prefill),  # The axes' own limits are those of a decode step.
        cpu_kernels=True,
        replay="always",
        compiled=True,
    )


def _prompt_embedder_graph(source: Checkpoint, variant: Variant) -> Graph:
    size = source.gpt_size
    network = load(partial(PromptEmbedder, size), (source.gpt, variant.prompt_names))
    text = Axis("text_ids", examples=(7, 2, 12), limits=(2, 40, size.text_positions))
    inputs = {
        "speaker_latents": floats(BATCH, variant.speaker_latents, size.width),
        "emotion": floats(BATCH, size.width),
        "text_ids": integers(0, size.text_ids, BATCH, text),
        "language": integers(0, size.languages, BATCH),
    }
    return Graph("prompt_embedder", DECODER, network, inputs, ["rows"])


def _code_embedder_graph(source: Checkpoint) -> Graph:
    size = source.gpt_size
    network = load(partial(CodeEmbedder, size), (source.gpt, names.CODE_EMBEDDER))
    inputs = {
        "code": integers(0, size.codes, SEQUENCES),
        "position": integers(0, size.code_positions, SEQUENCES),
    }
    return Graph("code_embedder", DECODER, network, inputs, ["rows"], replay="always", compiled=True)


def _allowed_codes(source: Checkpoint) -> torch.Tensor:
    """Marks the codes that may be sampled: those that have a sound, and the stop code."""
    codes = torch.arange(source.gpt_size.codes)
    has_sound = (codes < source.codec_size.codes) & (codes != source.start_code)
    return has_sound | (codes == source.stop_code)


def _longest_prompt(source: Checkpoint, variant: Variant) -> int:
    """Counts the speaker latents, the speeds, the text with its start and stop ids, and the start code."""
    return variant.speaker_latents + SPEED_EMBEDDINGS + source.gpt_size.text_positions + 1
