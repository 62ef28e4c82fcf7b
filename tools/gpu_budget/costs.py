"""Lists the kernels of one run of each graph of full-size IndexTTS-2.5, on `torch` in float16.

The kernels, bytes and times of the three main graphs are those that `make gpu-budget` counts, and it fails if
they are not. They are scaled here from the standard shape to any other.
"""

import math
from collections.abc import Mapping

from indextts_runtime.kernels import tiles
from indextts_runtime.kernels.operators import INT8_BLOCK

from . import our_kernels
from .cards import Kernels
from .work import FRAMES, POSITIONS

Shapes = Mapping[str, tuple[int, ...]]
Cost = list[Kernels]

LAYERS, WIDTH, HEADS, CODES = 24, 1280, 20, 8194
CACHE_BYTES_PER_POSITION = LAYERS * 2 * WIDTH * 2
# Each layer has these products, as their depth, their width, and whether a norm comes first.
PRODUCTS = [
    (WIDTH, 3 * WIDTH, True),
    (WIDTH, WIDTH, False),
    (WIDTH, 4 * WIDTH, True),
    (4 * WIDTH, WIDTH, False),
]
STEP_BOOKKEEPING = 12  # So many small kernels embed a code, apply the last norms and move the state on.
PREFILL_ATTENTION = 18  # A layer's plain attention takes so many kernels.
FLOW_KERNELS, FLOW_NORMS, VOCODER_KERNELS, SNAKES = 245, 28, 244, 109
FLOW_BYTES, FLOW_BYTES_PER_FRAME, PROMPT_BYTES_PER_FRAME = 150e6, 878e3, 26 * 512 * 2
# A frame has so many operations in the transformer, for each frame that it attends to, and in the head.
FLOW_OPERATIONS, ATTENTION_OPERATIONS, HEAD_OPERATIONS = 85.1e6, 26_624, 66.8e6
VOCODER_BYTES, VOCODER_BYTES_PER_FRAME, VOCODER_OPERATIONS = 227e6, 7.69e6, 1.836e9
ACTIVATED_PER_FRAME = 614_400
# The other graphs run once for a voice or a chunk. Each has about so many kernels, and operations a frame.
SMALL_GRAPHS = {
    "semantic_encoder": (700, 840e6),
    "style_encoder": (700, 11e6),
    "emotion_encoder": (200, 150e6),
    "code_decoder": (150, 57e6),
    "length_regulator": (30, 13e6),
    "flow_context": (15, 4e6),
}


def decode_step(sequences: int, positions: int, longest: int, is_int8: bool = False) -> Cost:
    """Includes the embedding and the sampler. `positions` are those of all sequences together."""
    attention = our_kernels.attention(LAYERS, CACHE_BYTES_PER_POSITION * positions, sequences, HEADS, longest)
    sampler = our_kernels.SAMPLER._replace(programs=sequences)
    return [*_products(sequences, is_int8), attention, sampler, Kernels(STEP_BOOKKEEPING)]


def _products(rows: int, is_int8: bool) -> Cost:
    cost = [our_kernels.projection(1, 2 * WIDTH * CODES, 1, WIDTH, CODES, False)]
    for depth, width, has_norm in PRODUCTS:
        weights = LAYERS * depth * width
        stored = weights * (1 + 2 / INT8_BLOCK if is_int8 else 2)
        # Every program reads its rows, from a cache that is about twice as fast as the memory.
        reread = LAYERS * rows * depth * (4 if has_norm else 2) * width / tiles.PROJECTION_COLUMNS / 2
        if rows <= tiles.most_projected_rows(is_int8):
            cost.append(our_kernels.projection(LAYERS, max(stored, reread), rows, depth, width, has_norm))
        else:  # The norm, the casts and the widening of 8-bit weights are then kernels of their own.
            moved = stored + 4 * weights * is_int8 + 10 * LAYERS * rows * (depth + width)
            cost.append(Kernels(LAYERS * (2 + 1.5 * has_norm + is_int8), moved, 2 * weights * rows))
    return cost


def graph_run(name: str, shapes: Shapes, weight_bytes: int, is_int8: bool = False) -> Cost:
    match name:
        case "gpt":
            rows = math.prod(shapes["rows"][:2])
            return [
                *_products(rows, is_int8),
                Kernels(LAYERS * PREFILL_ATTENTION, 5 * CACHE_BYTES_PER_POSITION * rows),
            ]
        case "flow_step":
            requests, branches, frames, _ = shapes["context"]
            cached = shapes["prompt"][3] if "prompt" in shapes else 0
            return _flow(requests * branches, frames, cached, shapes["mel"][1])
        case "flow_prompt":
            return _flow(1, shapes["context"][1], 0, 0)
        case "flow_time":
            return [Kernels(110, weight_bytes)]
        case "bigvgan":
            frames = math.prod(shapes["mel"][:2])
            moved = VOCODER_BYTES + VOCODER_BYTES_PER_FRAME * frames
            others = Kernels(VOCODER_KERNELS - SNAKES, moved, VOCODER_OPERATIONS * frames)
            return [others, our_kernels.snake(SNAKES, 0, ACTIVATED_PER_FRAME * frames)]
        case _ if name in SMALL_GRAPHS:
            kernels, operations = SMALL_GRAPHS[name]
            return [Kernels(kernels, weight_bytes, operations * next(iter(shapes.values()))[1])]
    return [Kernels(8)]  # It looks a few rows up.


def _flow(rows: int, frames: int, cached: int, target: int) -> Cost:
    moved = FLOW_BYTES + rows * (FLOW_BYTES_PER_FRAME * frames + PROMPT_BYTES_PER_FRAME * cached)
    in_transformer = frames * (FLOW_OPERATIONS + ATTENTION_OPERATIONS * (frames + cached))
    operations = rows * (in_transformer + HEAD_OPERATIONS * target)
    programs = rows * math.ceil(frames / 64) * 8  # This holds for its narrowest products, and for attention.
    return [
        Kernels(FLOW_KERNELS - FLOW_NORMS, moved, operations, programs=programs),
        Kernels(FLOW_NORMS, rounds=1),
    ]


# These are at the shapes for which `make gpu-budget` counts.
STANDARD_COSTS = {
    "gpt": decode_step(1, POSITIONS, POSITIONS),
    "int8_gpt": decode_step(1, POSITIONS, POSITIONS, is_int8=True),
    "flow_step": _flow(2, 2 * FRAMES, 0, FRAMES),
    "bigvgan": graph_run("bigvgan", {"mel": (1, FRAMES)}, 0),
}
