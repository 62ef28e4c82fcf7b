"""Attention in plain torch. These are modules so that an engine can swap in its own operators."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# It replaces a hidden key's score. Any number that was added instead could be outgrown by trained scores.
LOWEST_SCORE = torch.finfo(torch.float32).min


def split_heads(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


def hide(scores: Tensor, visible: Tensor) -> Tensor:
    """Masks float32 scores of [batch, heads, queries, keys] by `visible`, [batch, keys]."""
    return torch.where(visible[:, None, None], scores, LOWEST_SCORE)


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor, visible: Tensor | None = None) -> Tensor:
    """Attention over split heads, with `bias` added to the scores before they are scaled."""
    scores = (query @ key.transpose(2, 3) + bias) * query.shape[-1] ** -0.5
    if visible is not None:
        scores = hide(scores, visible)
    return join_heads(scores.softmax(-1) @ value)


class FullAttention(nn.Module):
    """Every query sees every key, or those that `visible`, [batch, keys], allows."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None = None) -> Tensor:
        query, key, value = (split_heads(x, self.heads) for x in (query, key, value))
        mask = None if visible is None else visible[:, None, None]
        return join_heads(F.scaled_dot_product_attention(query, key, value, mask))


class CachedAttention(nn.Module):
    """Causal attention that writes the new keys and values into a [batch, heads, capacity, size] cache.

    `lengths` counts each sequence's positions, the new ones included. `span` is 0, 1, 2, ... at least as far
    as the longest of them. The cache is read no further, so the capacity costs nothing.
    """

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(
        self, qkv: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, span: Tensor
    ) -> tuple[Tensor, ...]:
        query, key, value = (split_heads(x, self.heads) for x in qkv.chunk(3, dim=-1))
        start = lengths - qkv.shape[1]
        keys, values = self.write(keys, key, start), self.write(values, value, start)
        visible = span <= _positions(start, qkv.shape[1])
        read_keys, read_values = (cache.narrow(2, 0, span.shape[0]) for cache in (keys, values))
        return (
            join_heads(F.scaled_dot_product_attention(query, read_keys, read_values, visible)),
            keys,
            values,
        )

    def write(self, cache: Tensor, new: Tensor, start: Tensor) -> Tensor:
        return cache.scatter_(2, _positions(start, new.shape[2]).long().expand_as(new), new)


def _positions(start: Tensor, rows: int) -> Tensor:
    """[batch, 1, rows, 1]"""
    return (start[:, None] + torch.arange(rows, dtype=start.dtype, device=start.device))[:, None, :, None]


class Rotary(nn.Module):
    """Turns neighbouring channel pairs of each head. `cos` and `sin` are [batch, time, head size / 2]."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        first, second = x.unflatten(-1, (self.heads, -1, 2)).unbind(-1)
        cos, sin = cos[:, :, None], sin[:, :, None]
        return torch.stack([first * cos - second * sin, first * sin + second * cos], dim=-1).flatten(2)
