"""Computes the flow model's attention in one tiled kernel, with its scores and sums in float32.

Padding comes first in every row, so the kernel starts at the row's first real key and masks no score. A
sequence alone, and one that is padded to a bucket or a batch, therefore take the same steps.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from . import tiles
from .operators import NAMESPACE, like_first

LEAST_DOT_SIZE = 16  # Triton multiplies no smaller tiles.
COUNTED_AT_ONCE = tl.constexpr(1024)


@triton.jit(do_not_specialize=["query_count", "key_count"])
def kernel(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    visible: tl.tensor,
    output: tl.tensor,
    query_count: tl.tensor,
    key_count: tl.tensor,
    HEADS: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    TILE_CHANNELS: tl.constexpr,
    TILE_QUERIES: tl.constexpr,
    TILE_KEYS: tl.constexpr,
) -> None:
    head, row = tl.program_id(1), tl.program_id(2)
    padding = 0
    for start in range(0, key_count, COUNTED_AT_ONCE):
        counted = start + tl.arange(0, COUNTED_AT_ONCE)
        padding += tl.sum(
            (tl.load(visible + row * key_count + counted, counted < key_count, 1) == 0).to(tl.int32)
        )

    width = HEADS * HEAD_SIZE
    channel = tl.arange(0, TILE_CHANNELS)[None, :]
    in_head = channel < HEAD_SIZE
    column = head * HEAD_SIZE + channel
    frame = tl.program_id(0) * TILE_QUERIES + tl.arange(0, TILE_QUERIES)[:, None]
    query_tile = (row * query_count + frame) * width + column
    is_query = (frame < query_count) & in_head
    query = tl.load(queries + query_tile, is_query, 0)

    scale = HEAD_SIZE**-0.5
    best = tl.full([TILE_QUERIES], float("-inf"), tl.float32)
    total = tl.zeros([TILE_QUERIES], tl.float32)
    attended = tl.zeros([TILE_QUERIES, TILE_CHANNELS], tl.float32)
    for start in range(padding, key_count, TILE_KEYS):
        position = start + tl.arange(0, TILE_KEYS)
        is_key = position < key_count
        key_tile = (row * key_count + position[:, None]) * width + column
        key = tl.load(keys + key_tile, is_key[:, None] & in_head, 0)
        value = tl.load(values + key_tile, is_key[:, None] & in_head, 0)
        # Float32 tiles take three TF32 products, as in torch's own kernel. Half precision needs only one.
        scores = tl.dot(query, tl.trans(key), input_precision="tf32x3")
        scores = tl.where(is_key[None, :], scores, float("-inf"))
        new_best = tl.maximum(best, tl.max(scores, 1))
        weights = tl.exp((scores - new_best[:, None]) * scale)
        decay = tl.exp((best - new_best) * scale)
        total = total * decay + tl.sum(weights, 1)
        attended = tl.dot(weights.to(value.dtype), value, attended * decay[:, None], input_precision="tf32x3")
        best = new_best
    tl.store(output + query_tile, attended / total[:, None], is_query)


@torch.library.custom_op(f"{NAMESPACE}::left_padded_attention_kernel", mutates_args=())
def run(query: Tensor, key: Tensor, value: Tensor, visible: Tensor, heads: int) -> Tensor:
    batch, query_count, width = query.shape
    head_size = width // heads
    output = like_first(query)
    # Float32 tiles of 64 keys would not fit the shared memory of a consumer card.
    tile_queries, tile_keys = 64, 32 if query.dtype == torch.float32 else 64
    if tiles.are_large():
        tile_queries, tile_keys = 512, 256
    kernel[triton.cdiv(query_count, tile_queries), heads, batch](
        *(x.contiguous() for x in (query, key, value, visible)),
        output,
        query_count,
        key.shape[1],
        HEADS=heads,
        HEAD_SIZE=head_size,
        TILE_CHANNELS=max(LEAST_DOT_SIZE, triton.next_power_of_2(head_size)),
        TILE_QUERIES=tile_queries,
        TILE_KEYS=tile_keys,
    )
    return output


run.register_fake(like_first)
