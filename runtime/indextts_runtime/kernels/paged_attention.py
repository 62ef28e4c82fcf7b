"""Computes a decode step's attention in one kernel, which also appends to the paged KV cache.

A program serves one head of one sequence, or with `split_attention` a share of its positions. It reads the
pages where they lie, and only as far as that sequence's own length, so the step needs no mask and one CUDA
graph serves every length.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .operators import NAMESPACE, like_query, paged_attention
from .tiles import ATTENTION_TILE


@triton.jit
def kernel(
    qkv: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    lengths: tl.tensor,
    page_table: tl.tensor,
    output: tl.tensor,
    partial_results: tl.tensor,
    arrivals: tl.tensor,
    HEADS: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    PAGE: tl.constexpr,
    TABLE_WIDTH: tl.constexpr,
    CHANNELS: tl.constexpr,
    TILE: tl.constexpr,
    SPLITS: tl.constexpr,
) -> None:
    row, head, split = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    cached = tl.load(lengths + row) - 1
    busy_splits = tl.minimum(tl.maximum(tl.cdiv(cached, TILE), 1), SPLITS)
    if split >= busy_splits:
        return

    channel = tl.arange(0, CHANNELS)
    in_head = channel < HEAD_SIZE
    width = HEADS * HEAD_SIZE
    column = head * HEAD_SIZE + channel
    query = tl.load(qkv + row * 3 * width + column, in_head, 0).to(tl.float32)
    key = tl.load(qkv + (row * 3 + 1) * width + column, in_head, 0)
    value = tl.load(qkv + (row * 3 + 2) * width + column, in_head, 0)
    pages = page_table + row * TABLE_WIDTH
    end = (tl.load(pages + cached // PAGE) * PAGE + cached % PAGE) * width + column
    tl.store(keys + end, key, in_head & (split == 0))
    tl.store(values + end, value, in_head & (split == 0))

    # The first split's running softmax starts from the new position, so nothing reads back what was stored.
    scale = HEAD_SIZE**-0.5
    best = tl.where(split == 0, tl.sum(query * key.to(tl.float32)), float("-inf"))
    total = tl.full([], 1, tl.float32)
    attended = value.to(tl.float32)
    for start in range(split * TILE, cached, SPLITS * TILE):
        position = start + tl.arange(0, TILE)
        is_cached = position < cached
        place = tl.load(pages + position // PAGE, is_cached, 0) * PAGE + position % PAGE
        tile = place[:, None] * width + column[None, :]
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

    result = output + row * width + column
    if SPLITS == 1 or busy_splits == 1:
        tl.store(result, attended / total, in_head)
    else:
        # Each split leaves its sums and counts itself, and the last to arrive joins them in a fixed order.
        of_head = partial_results + (row * HEADS + head) * SPLITS * (CHANNELS + 2)
        own = of_head + split * (CHANNELS + 2)
        tl.store(own + channel, attended)
        tl.store(own + CHANNELS, best)
        tl.store(own + CHANNELS + 1, total)
        tl.debug_barrier()  # One thread counts, and all must have stored by then.
        counter = arrivals + row * HEADS + head
        if tl.atomic_add(counter, 1, sem="acq_rel") == busy_splits - 1:
            tl.store(counter, 0)
            each = of_head + tl.arange(0, SPLITS)[:, None] * (CHANNELS + 2)
            is_busy = tl.arange(0, SPLITS)[:, None] < busy_splits
            # These loads pass by the L1 cache, which other multiprocessors' stores do not update.
            sums = tl.load(each + channel[None, :], is_busy, 0, cache_modifier=".cg")
            bests = tl.load(each + CHANNELS, is_busy, float("-inf"), cache_modifier=".cg")
            totals = tl.load(each + CHANNELS + 1, is_busy, 0, cache_modifier=".cg")
            shares = tl.exp((bests - tl.max(bests)) * scale)
            tl.store(result, tl.sum(shares * sums, 0) / tl.sum(shares * totals), in_head)


def attend(
    qkv: Tensor,
    keys: Tensor,
    values: Tensor,
    lengths: Tensor,
    span: Tensor,
    page_table: Tensor,
    splits: int = 1,
    arrivals: Tensor | None = None,
) -> Tensor:
    """Runs the kernel for a decode step. A prefill has many queries, and takes torch's own fused kernel."""
    if qkv.shape[1] > 1:
        return paged_attention(qkv, keys, values, lengths, span, page_table).contiguous()
    _, page_size, heads, head_size = keys.shape
    channels = triton.next_power_of_2(head_size)
    output = like_query(qkv)
    kernel[len(qkv), heads, splits](
        qkv.contiguous(),
        keys,
        values,
        lengths,
        page_table,
        output,
        qkv.new_empty((len(qkv), heads, splits, channels + 2), dtype=torch.float32),
        arrivals,
        HEADS=heads,
        HEAD_SIZE=head_size,
        PAGE=page_size,
        TABLE_WIDTH=page_table.stride(0),
        CHANNELS=channels,
        TILE=ATTENTION_TILE,
        SPLITS=splits,
        num_warps=8,
    )
    return output


@torch.library.custom_op(f"{NAMESPACE}::paged_attention_kernel", mutates_args=("keys", "values"))
def run(
    qkv: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, span: Tensor, page_table: Tensor
) -> Tensor:
    return attend(qkv, keys, values, lengths, span, page_table)


run.register_fake(like_query)
