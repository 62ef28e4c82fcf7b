"""Computes a linear layer of a decode step in one kernel, with the norm before it and what follows it.

A step has few rows, so its time goes to reading the weights and to launching kernels. Each warp of a program
takes its own blocks of the input channels. 8-bit weights are widened in registers.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.nn import functional as F

from . import tiles
from .operators import INT8_BLOCK, NAMESPACE, int8_linear, like_product


@triton.jit
def _mean_and_scale(
    rows: tl.tensor, is_row: tl.tensor, eps: tl.tensor, DEPTH: tl.constexpr, TILE: tl.constexpr
) -> tuple:
    """Takes two passes, as one would fail where all channels share a large offset."""
    channel = tl.arange(0, TILE)[None, :]
    sums = tl.zeros([rows.shape[0], TILE], tl.float32)
    for start in tl.static_range(0, DEPTH, TILE):
        sums += tl.load(rows + start + channel, is_row & (start + channel < DEPTH), 0)
    mean = tl.sum(sums, 1) / DEPTH
    squares = tl.zeros([rows.shape[0], TILE], tl.float32)
    for start in tl.static_range(0, DEPTH, TILE):
        exists = is_row & (start + channel < DEPTH)
        centred = tl.where(exists, tl.load(rows + start + channel, exists, 0) - mean[:, None], 0)
        squares += centred * centred
    return mean[None, :, None], 1 / tl.sqrt(tl.sum(squares, 1) / DEPTH + eps)[None, :, None]


@triton.jit(do_not_specialize=["row_count"])
def kernel(
    x: tl.tensor,
    norm_weight: tl.tensor,
    norm_bias: tl.tensor,
    weight: tl.tensor,
    scales: tl.tensor,
    bias: tl.tensor,
    residual: tl.tensor,
    output: tl.tensor,
    row_count: tl.tensor,
    eps: tl.tensor,
    DEPTH: tl.constexpr,
    WIDTH: tl.constexpr,
    WEIGHT_STRIDE: tl.constexpr,
    GELU: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    BLOCKS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    is_row, is_column = row < row_count, column < WIDTH
    if norm_weight is not None:
        mean, scale = _mean_and_scale(x + row[:, None] * DEPTH, is_row[:, None], eps, DEPTH, 4 * BLOCK)

    factors: tl.constexpr = bias.dtype.element_ty
    sums = tl.zeros([BLOCKS, ROWS, COLUMNS], tl.float32)
    for first in range(0, tl.cdiv(DEPTH, BLOCK), BLOCKS):
        block = first + tl.arange(0, BLOCKS)[:, None, None]
        across = block * BLOCK + tl.arange(0, BLOCK)[None, None, :]
        down = block * BLOCK + tl.arange(0, BLOCK)[None, :, None]
        left = tl.load(x + row[None, :, None] * DEPTH + across, is_row[None, :, None] & (across < DEPTH), 0)
        if norm_weight is not None:
            gain = tl.load(norm_weight + across, across < DEPTH, 0)
            left = (left - mean) * scale * gain + tl.load(norm_bias + across, across < DEPTH, 0)
        outputs, is_output = column[None, None, :], is_column[None, None, :]
        right = tl.load(weight + outputs * WEIGHT_STRIDE + down, is_output & (down < DEPTH), 0)
        products = tl.dot(left.to(factors), right.to(factors), input_precision="tf32x3")
        if scales is not None:
            of_block = scales + outputs * (WEIGHT_STRIDE // BLOCK) + block
            products *= tl.load(of_block, is_output & (block * BLOCK < DEPTH), 0).to(tl.float32)
        sums += products

    result = tl.sum(sums, 0) + tl.load(bias + column, is_column, 0).to(tl.float32)[None, :]
    if GELU:  # This is the approximation with tanh, which is a sigmoid of twice its argument.
        result *= tl.sigmoid(1.5957691216057308 * (result + 0.044715 * result * result * result))
    places, exists = row[:, None] * WIDTH + column[None, :], is_row[:, None] & is_column[None, :]
    if residual is not None:
        result += tl.load(residual + places, exists, 0)
    tl.store(output + places, result, exists)


def plain(
    x: Tensor,
    weight: Tensor,
    scales: Tensor | None,
    bias: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    eps: float,
    gelu: bool,
    residual: Tensor | None,
    dtype: torch.dtype,
) -> Tensor:
    """Says what the kernel computes. The product's factors have the type of `bias`."""
    if norm_weight is not None:
        x = F.layer_norm(x, x.shape[-1:], norm_weight, norm_bias, eps)
    x = x.to(bias.dtype)
    x = F.linear(x, weight, bias) if scales is None else int8_linear(x, weight, scales, bias)
    if gelu:
        x = F.gelu(x, approximate="tanh")
    return (x if residual is None else residual + x).to(dtype).contiguous()


@torch.library.custom_op(f"{NAMESPACE}::projection_kernel", mutates_args=())
def run(
    x: Tensor,
    weight: Tensor,
    scales: Tensor | None,
    bias: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    eps: float,
    gelu: bool,
    residual: Tensor | None,
    dtype: torch.dtype,
) -> Tensor:
    depth, width = x.shape[-1], len(weight)
    rows = x.numel() // depth
    # A layer that stays in float32 is rare, and its tiles would not fit a consumer card's shared memory.
    is_too_wide = bias.dtype == torch.float32 and not tiles.are_large()
    if is_too_wide or rows > tiles.most_projected_rows(scales is not None):
        return plain(x, weight, scales, bias, norm_weight, norm_bias, eps, gelu, residual, dtype)
    output = x.new_empty((*x.shape[:-1], width), dtype=dtype)
    tile_rows = tiles.projection_rows()
    columns = min(512, triton.next_power_of_2(width)) if tiles.are_large() else tiles.PROJECTION_COLUMNS
    kernel[triton.cdiv(rows, tile_rows), triton.cdiv(width, columns)](
        x.contiguous(),
        norm_weight,
        norm_bias,
        weight,
        scales,
        bias,
        None if residual is None else residual.contiguous(),
        output,
        rows,
        eps,
        DEPTH=depth,
        WIDTH=width,
        WEIGHT_STRIDE=weight.stride(0),
        GELU=gelu,
        ROWS=tile_rows,
        COLUMNS=columns,
        BLOCKS=tiles.PROJECTION_BLOCKS,
        BLOCK=INT8_BLOCK,
        num_warps=tiles.PROJECTION_BLOCKS,
        # Float32 inputs that are read two tiles ahead would not fit a consumer card's shared memory.
        num_stages=2 if x.dtype == torch.float32 else 3,
    )
    return output


@run.register_fake
def _result(x: Tensor, weight: Tensor, *others: Any) -> Tensor:
    return like_product(x, weight).to(others[-1])
