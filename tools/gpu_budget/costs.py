"""Estimates a card's time for one run of each graph of full-size IndexTTS-2.5, on `torch` in float16.

The kernels and bytes of the three main graphs are those that `make gpu-budget` counts, and it fails if they
are not. They are scaled here from the standard shape to any other.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from .work import FRAMES, POSITIONS

Shapes = Mapping[str, tuple[int, ...]]


class Cost(NamedTuple):
    """`serial_seconds` are for kernels that use few multiprocessors, so that a wider card is no faster."""

    kernels: float
    bytes: float
    operations: float
    serial_seconds: float = 0


@dataclass(frozen=True)
class Card:
    """Holds round figures for what a card sustains."""

    name: str
    memory_bytes: int
    bytes_per_second: float
    operations_per_second: float
    kernel_seconds: float = 2.5e-6

    def seconds(self, cost: Cost) -> float:
        return cost.kernels * self.kernel_seconds + cost.serial_seconds + self.filled_seconds(cost)

    def filled_seconds(self, cost: Cost) -> float:
        """Returns the part of the time in which the card has no room for another process's kernels."""
        return cost.bytes / self.bytes_per_second + cost.operations / self.operations_per_second


H100 = Card("H100", 80 << 30, 2.5e12, 400e12)
SMALL_CARD = Card("12 GB card", 12 << 30, 0.45e12, 50e12)  # This is about an RTX 4070.

DECODE_KERNELS, FLOW_KERNELS, VOCODER_KERNELS = 207, 287, 439
GPT_LAYERS, GPT_BYTES, CACHE_BYTES_PER_POSITION = 24, 966e6, 122_880
FLOW_BYTES, FLOW_BYTES_PER_FRAME, PROMPT_BYTES_PER_FRAME = 187e6, 878e3, 26 * 512 * 2
# A frame has so many operations in the transformer, for each frame that it attends to, and in the head.
FLOW_OPERATIONS, ATTENTION_OPERATIONS, HEAD_OPERATIONS = 85.1e6, 26_624, 66.8e6
VOCODER_BYTES, VOCODER_BYTES_PER_FRAME, VOCODER_OPERATIONS = 227e6, 9.27e6, 1.836e9
# These three are not counted, but reckoned from the kernels' source, beyond a kernel's usual time.
SAMPLER_SECONDS = 37.5e-6  # It takes 21 rounds on one multiprocessor.
ATTENTION_SECONDS_PER_POSITION = 10.5e-9  # Each head walks along its sequence, in every layer.
SINE_SECONDS_PER_FRAME = 2e-3 / 448
# The other graphs run once for a voice or a chunk. Each has about so many kernels, and operations a frame.
SMALL_GRAPHS = {
    "semantic_encoder": (700, 840e6),
    "style_encoder": (700, 11e6),
    "emotion_encoder": (200, 150e6),
    "code_decoder": (150, 57e6),
    "length_regulator": (30, 13e6),
    "flow_context": (15, 4e6),
}


def decode_step(sequences: int, positions: int, longest: int) -> Cost:
    """Includes the embedding and the sampler. `positions` are those of all sequences together."""
    serial = SAMPLER_SECONDS + GPT_LAYERS * ATTENTION_SECONDS_PER_POSITION * longest
    moved = GPT_BYTES + CACHE_BYTES_PER_POSITION * positions
    return Cost(DECODE_KERNELS, moved, GPT_BYTES * sequences + CACHE_BYTES_PER_POSITION * positions, serial)


def graph_run(name: str, shapes: Shapes, weight_bytes: int) -> Cost:
    match name:
        case "gpt":
            rows = math.prod(shapes["rows"][:2])
            return Cost(DECODE_KERNELS, GPT_BYTES + 10 * CACHE_BYTES_PER_POSITION * rows, GPT_BYTES * rows)
        case "flow_step":
            requests, branches, frames, _ = shapes["context"]
            cached = shapes["prompt"][3] if "prompt" in shapes else 0
            return _flow(requests * branches, frames, cached, shapes["mel"][1])
        case "flow_prompt":
            return _flow(1, shapes["context"][1], 0, 0)
        case "bigvgan":
            frames = math.prod(shapes["mel"][:2])
            moved = VOCODER_BYTES + VOCODER_BYTES_PER_FRAME * frames
            return Cost(VOCODER_KERNELS, moved, VOCODER_OPERATIONS * frames, SINE_SECONDS_PER_FRAME * frames)
        case _ if name in SMALL_GRAPHS:
            kernels, operations = SMALL_GRAPHS[name]
            return Cost(kernels, weight_bytes, operations * next(iter(shapes.values()))[1])
    return Cost(8, 0, 0)  # It looks a few rows up.


def _flow(rows: int, frames: int, cached: int, target: int) -> Cost:
    moved = FLOW_BYTES + rows * (FLOW_BYTES_PER_FRAME * frames + PROMPT_BYTES_PER_FRAME * cached)
    in_transformer = frames * (FLOW_OPERATIONS + ATTENTION_OPERATIONS * (frames + cached))
    return Cost(FLOW_KERNELS, moved, rows * (in_transformer + HEAD_OPERATIONS * target))


# These are at the shapes for which `make gpu-budget` counts.
STANDARD_COSTS = {
    "gpt": decode_step(1, POSITIONS, POSITIONS),
    "flow_step": _flow(2, 2 * FRAMES, 0, FRAMES),
    "bigvgan": graph_run("bigvgan", {"mel": (1, FRAMES)}, 0),
}
