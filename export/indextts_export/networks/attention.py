"""Defines attention in plain torch, as modules that a lowering can replace with an engine's operators."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# This replaces the score of a masked key. Adding a number would not do, as trained scores could outgrow it.
LOWEST_SCORE = torch.finfo(torch.float32).min


def split_heads(x: Tensor, heads: int) -> Tensor:
    """Reshapes [batch, time, width] to [batch, heads, time, head size]."""
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    """Reshapes [batch, heads, time, head size] to [batch, time, width]."""
    return x.transpose(1, 2).flatten(2)


def mask_scores(scores: Tensor, visible: Tensor) -> Tensor:
    """Masks float32 scores of [batch, heads, queries, keys] by `visible`, [batch, keys]."""
    return torch.where(visible[:, None, None], scores, LOWEST_SCORE)


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, visible: Tensor | None = None) -> Tensor:
    """Computes attention over split heads. `bias` is added to the scores before they are scaled."""
    scores = (query @ key.transpose(2, 3) + bias) * query.shape[-1] ** -0.5
    if visible is not None:
        scores = mask_scores(scores, visible)
    return join_heads(scores.softmax(-1) @ value)


class FullAttention(nn.Module):
    """Lets every query attend to every key, or to the keys that `visible`, [batch, keys], allows."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None = None) -> Tensor:
        query, key, value = (split_heads(x, self.heads) for x in (query, key, value))
        mask = None if visible is None else visible[:, None, None]
        return join_heads(F.scaled_dot_product_attention(query, key, value, mask))


class CachedAttention(nn.Module):
    """Computes causal attention, and appends the new keys and values to a KV cache.

    The cache is [batch, heads, capacity, head size]. `lengths` counts each sequence's positions, the new ones
    included. `span` is 0, 1, 2, ... at least as far as the longest sequence. The cache is read no further
    than that, so unused capacity costs no time.
    """

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(
        self, qkv: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, span: Tensor
    ) -> tuple[Tensor, ...]:
        query, key, value = (split_heads(x, self.heads) for x in qkv.chunk(3, dim=-1))
        start = lengths - qkv.shape[1]
        keys = self.write(keys, key, start)
        values = self.write(values, value, start)
        visible = span <= _positions(start, qkv.shape[1])
        read_keys, read_values = (cache.narrow(2, 0, span.shape[0]) for cache in (keys, values))
        attended = F.scaled_dot_product_attention(query, read_keys, read_values, visible)
        return join_heads(attended), keys, values

    def write(self, cache: Tensor, new: Tensor, start: Tensor) -> Tensor:
        """Writes `new` into the cache in place, from each sequence's position `start` on."""
        return cache.scatter_(2, _positions(start, new.shape[2]).long().expand_as(new), new)


def _positions(start: Tensor, count: int) -> Tensor:
    """Returns each sequence's `count` positions from `start` on, as [batch, 1, count, 1]."""
    positions = start[:, None] + torch.arange(count, dtype=start.dtype, device=start.device)
    return positions[:, None, :, None]


class Rotary(nn.Module):
    """Applies rotary position embeddings (RoPE) to neighbouring pairs of each head's channels.

    `cos` and `sin` are [batch, time, head size / 2].
    """

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        first, second = x.unflatten(-1, (self.heads, -1, 2)).unbind(-1)
        cos, sin = cos[:, :, None], sin[:, :, None]
        return torch.stack([first * cos - second * sin, first * sin + second * cos], dim=-1).flatten(2)
