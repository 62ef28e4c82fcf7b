"""Computes a decode step's attention in one kernel, which also appends to the KV cache.

Each program serves one head of one sequence. It reads the cache where it lies, and only as far as that
sequence's own length, so the step needs no mask and one CUDA graph serves every length.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .operators import NAMESPACE, cached_attention, like_query

TILE_POSITIONS = 128


@triton.jit
def kernel(
    qkv: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    lengths: tl.tensor,
    output: tl.tensor,
    HEADS: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    CAPACITY: tl.constexpr,
    TILE_CHANNELS: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    row, head = tl.program_id(0), tl.program_id(1)
    channel = tl.arange(0, TILE_CHANNELS)
    in_head = channel < HEAD_SIZE
    width = HEADS * HEAD_SIZE
    new = qkv + row * 3 * width + head * HEAD_SIZE + channel
    query = tl.load(new, in_head, 0).to(tl.float32)
    key = tl.load(new + width, in_head, 0)
    value = tl.load(new + 2 * width, in_head, 0)

    cached = tl.load(lengths + row) - 1
    slot = (row * HEADS + head) * CAPACITY * HEAD_SIZE + channel
    tl.store(keys + slot + cached * HEAD_SIZE, key, in_head)
    tl.store(values + slot + cached * HEAD_SIZE, value, in_head)

    # The running softmax starts from the new position, so nothing reads back what was just stored.
    scale = HEAD_SIZE**-0.5
    best = tl.sum(query * key.to(tl.float32))
    total = tl.full([], 1, tl.float32)
    attended = value.to(tl.float32)
    for start in range(0, cached, TILE):
        position = start + tl.arange(0, TILE)
        is_cached = position < cached
        tile = slot[None, :] + position[:, None] * HEAD_SIZE
        in_tile = is_cached[:, None] & in_head[None, :]
        tile_keys = tl.load(keys + tile, in_tile, 0).to(tl.float32)
        tile_values = tl.load(values + tile, in_tile, 0).to(tl.float32)
        scores = tl.where(is_cached, tl.sum(tile_keys * query[None, :], 1), float("-inf"))
        new_best = tl.maximum(best, tl.max(scores))
        weights = tl.exp((scores - new_best) * scale)
        decay = tl.exp((best - new_best) * scale)
        total = total * decay + tl.sum(weights)
        attended = attended * decay + tl.sum(weights[:, None] * tile_values, 0)
        best = new_best
    tl.store(output + row * width + head * HEAD_SIZE + channel, attended / total, in_head)


@torch.library.custom_op(f"{NAMESPACE}::cached_attention_kernel", mutates_args=("keys", "values"))
def run(qkv: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, span: Tensor) -> Tensor:
    """Runs the kernel for a decode step. A prefill has many queries, and takes torch's own fused kernel."""
    if qkv.shape[1] > 1:
        return cached_attention(qkv, keys, values, lengths, span).contiguous()
    batch, heads, capacity, head_size = keys.shape
    output = like_query(qkv)
    kernel[batch, heads](
        qkv.contiguous(),
        keys,
        values,
        lengths,
        output,
        HEADS=heads,
        HEAD_SIZE=head_size,
        CAPACITY=capacity,
        TILE_CHANNELS=triton.next_power_of_2(head_size),
        TILE=TILE_POSITIONS,
        num_warps=8,
    )
    return output


run.register_fake(like_query)
