"""Says how wide and how deep our own kernels are. Rounds and instructions are reckoned from their source."""

import math

from indextts_runtime.kernels import tiles

from .cards import Kernels

# It passes three times over the vocabulary and gathers in three parts, each worth two rounds, and takes
# eight rounds among the survivors.
SAMPLER = Kernels(1, programs=1, rounds=20)
# A step has two filters, two series and its addresses, and 16 samples take 21 steps.
SNAKE_INSTRUCTIONS = 76 * 21 / 16


def attention(count: int, moved: float, rows: int, heads: int, longest: int) -> Kernels:
    """A program looks its pages up and reads its tiles in turn. Splits take two more rounds to join."""
    splits = tiles.attention_splits(rows, heads)
    tile_count = math.ceil(longest / tiles.ATTENTION_TILE)
    busy = min(splits, tile_count)
    rounds = 1 + math.ceil(tile_count / busy) + 2 * (busy > 1)
    # Each two bytes of the cache are widened, multiplied and added.
    return Kernels(count, moved, instructions=moved, programs=rows * heads * busy, rounds=rounds)


def projection(count: int, moved: float, rows: int, depth: int, width: int, has_norm: bool) -> Kernels:
    """Its loop reads ahead, and so takes no rounds. It multiplies whole tiles, however few rows it has."""
    row_tiles = math.ceil(rows / tiles.PROJECTION_ROWS)
    operations = 2 * count * row_tiles * tiles.PROJECTION_ROWS * depth * width
    programs = row_tiles * math.ceil(width / tiles.PROJECTION_COLUMNS)
    return Kernels(count, moved, operations, programs=programs, rounds=2 * has_norm)


def snake(count: int, moved: float, samples: float) -> Kernels:
    return Kernels(count, moved, instructions=SNAKE_INSTRUCTIONS * samples)
