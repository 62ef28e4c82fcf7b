"""Defines in plain torch the layers that have a kernel. These are the reference for those kernels.

Export's networks call these functions. Each is also registered as an operator in `torch.ops.indextts`, so
that it stays one node of an exported program, which the engine can replace. The operators' names and
arguments are therefore part of a repository's stored format.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

NAMESPACE = "indextts"
INT8_BLOCK = 64  # So many neighbouring input channels of an 8-bit weight share a scale.
GATHERED_POSITIONS = 4096  # This bounds the copy that the plain form makes of a paged cache.


def anti_aliased_snake(
    x: Tensor,
    frequency: Tensor,
    gain: Tensor,
    up_even: Tensor,
    up_odd: Tensor,
    down_even: Tensor,
    down_odd: Tensor,
    lengths: Tensor | None = None,
) -> Tensor:
    """Upsamples `x` to its even and odd samples, activates both, and downsamples them again.

    `x` is [batch, channels, time], and each filter holds the same taps for every channel. With `lengths`,
    each row is treated as if it ended there, and is zero from there on.
    """
    width = x.shape[1]
    if lengths is not None:
        x = _fill_past(x, lengths, _last(x, lengths))
    x = F.pad(x, (3, 3), mode="replicate")
    even, odd = (F.conv1d(x, taps, groups=width) for taps in (up_even, up_odd))
    even, odd = (phase + gain * (phase * frequency).sin().square() for phase in (even, odd))
    # The doubled signal's edges repeat: its first sample is even and its last is odd.
    first, final = even[..., :1], odd[..., -1:]
    if lengths is not None:
        final = _last(odd, lengths)
        even, odd = (_fill_past(phase, lengths, final) for phase in (even, odd))
    even = torch.cat([first] * 2 + [even] + [final] * 3, dim=2)
    odd = torch.cat([first] * 3 + [odd] + [final] * 2, dim=2)
    activated = F.conv1d(even, down_even, groups=width) + F.conv1d(odd, down_odd, groups=width)
    return zero_past(activated, lengths)


def zero_past(x: Tensor, lengths: Tensor | None) -> Tensor:
    """Zeroes each row of [batch, channels, time] from its length on, as a convolution's padding would be."""
    return x if lengths is None else _fill_past(x, lengths, 0)


def _fill_past(x: Tensor, lengths: Tensor, value: Tensor | int) -> Tensor:
    return torch.where(torch.arange(x.shape[2], device=x.device) < lengths[:, None, None], x, value)


def _last(x: Tensor, lengths: Tensor) -> Tensor:
    return x.gather(2, (lengths.long() - 1)[:, None, None].expand(-1, x.shape[1], 1))


def split_heads(x: Tensor, heads: int) -> Tensor:
    """Reshapes [batch, time, width] to [batch, heads, time, head size]."""
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    """Reshapes [batch, heads, time, head size] to [batch, time, width]."""
    return x.transpose(1, 2).flatten(2)


def full_attention(query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None, heads: int) -> Tensor:
    """Lets every query attend to every key, or to the keys that `visible`, [batch, keys], allows."""
    query, key, value = (split_heads(x, heads) for x in (query, key, value))
    mask = None if visible is None else visible[:, None, None]
    return join_heads(F.scaled_dot_product_attention(query, key, value, mask))


def left_padded_attention(query: Tensor, key: Tensor, value: Tensor, visible: Tensor, heads: int) -> Tensor:
    """Computes full attention where all the keys that are not `visible` come first."""
    return full_attention(query, key, value, visible, heads)


def cached_attention(qkv: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, span: Tensor) -> Tensor:
    """Appends the new keys and values to the KV cache in place, and computes causal attention over it.

    The cache is [batch, heads, capacity, head size]. `lengths` counts each sequence's positions, the new ones
    included. `span` is 0, 1, 2, ... at least as far as the longest sequence. The cache is read no further
    than that, so unused capacity costs no time.
    """
    query, key, value = (split_heads(x, keys.shape[1]) for x in qkv.chunk(3, dim=-1))
    count = qkv.shape[1]
    positions = lengths[:, None] - count + torch.arange(count, dtype=lengths.dtype, device=lengths.device)
    positions = positions[:, None, :, None]
    targets = positions.long().expand_as(key)
    keys.scatter_(2, targets, key)
    values.scatter_(2, targets, value)
    read_keys, read_values = (cache.narrow(2, 0, span.shape[0]) for cache in (keys, values))
    return join_heads(F.scaled_dot_product_attention(query, read_keys, read_values, span <= positions))


def paged_attention(
    qkv: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, span: Tensor, page_table: Tensor
) -> Tensor:
    """Is `cached_attention` on a cache of [pages, positions of a page, heads, head size].

    Each row of `page_table` lists one sequence's pages in order.
    """
    _, page_size, heads, _ = keys.shape
    query, key, value = (x.unflatten(-1, (heads, -1)) for x in qkv.chunk(3, dim=-1))
    keys, values = keys.flatten(0, 1), values.flatten(0, 1)

    def places(positions: Tensor) -> Tensor:
        return page_table.gather(1, positions // page_size) * page_size + positions % page_size

    positions = lengths[:, None] + torch.arange(-qkv.shape[1], 0, device=lengths.device)
    written = places(positions)
    keys[written], values[written] = key, value
    # Past its end a sequence reads its last position again, so that nothing of another can reach it.
    read = places(torch.minimum(span, positions[:, -1:]))
    visible = span <= positions[:, None, :, None]
    attended = []
    rows_at_once = max(1, GATHERED_POSITIONS // len(span))
    for first in range(0, len(qkv), rows_at_once):
        rows = slice(first, first + rows_at_once)
        own, read_keys, read_values = (
            x.transpose(1, 2) for x in (query[rows], keys[read[rows]], values[read[rows]])
        )
        attended.append(
            join_heads(F.scaled_dot_product_attention(own, read_keys, read_values, visible[rows]))
        )
    return torch.cat(attended) if len(attended) > 1 else attended[0]


def int8_linear(x: Tensor, weight: Tensor, scales: Tensor, bias: Tensor | None) -> Tensor:
    """Applies a linear layer whose weight is [outputs, blocks, INT8_BLOCK], with a scale for each block."""
    widened = (weight * scales[:, :, None]).flatten(1)
    return F.linear(x, widened[:, : x.shape[-1]], bias)


def like_first(first: Tensor, *others: object) -> Tensor:
    """Describes the result of an operator that keeps its first input's shape."""
    return first.new_empty(first.shape)


def like_query(qkv: Tensor, *others: object) -> Tensor:
    """Describes the result of attention with a KV cache."""
    return qkv.new_empty((*qkv.shape[:2], qkv.shape[2] // 3))


def like_product(x: Tensor, weight: Tensor, *others: object) -> Tensor:
    """Describes the result of a linear layer."""
    return x.new_empty((*x.shape[:-1], weight.shape[0]))


def _register(
    function: Callable[..., Tensor], describe: Callable[..., Tensor], mutates: tuple[str, ...] = ()
) -> None:
    """Makes an operator of the function. Tracing calls `describe` in its place, which is far quicker."""
    name = f"{NAMESPACE}::{function.__name__}"
    torch.library.define(name, torch.library.infer_schema(function, mutates_args=mutates))
    torch.library.impl(name, "default", lambda *arguments: function(*arguments).contiguous())
    torch.library.register_fake(name, describe)


_register(anti_aliased_snake, like_first)
_register(left_padded_attention, like_first)
_register(cached_attention, like_query, mutates=("keys", "values"))
_register(paged_attention, like_query, mutates=("keys", "values"))
_register(int8_linear, like_product)
