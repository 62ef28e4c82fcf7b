"""Attention in plain torch. These are modules so that an engine can swap in its own operators."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def split_heads(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    """Attention over split heads, with `bias` added to the scores before they are scaled."""
    scores = (query @ key.transpose(2, 3) + bias) * query.shape[-1] ** -0.5
    return join_heads(scores.softmax(-1) @ value)


class FullAttention(nn.Module):
    """Every query sees every key."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        query, key, value = (split_heads(x, self.heads) for x in (query, key, value))
        return join_heads(F.scaled_dot_product_attention(query, key, value))


class CachedAttention(nn.Module):
    """Causal attention that writes the new keys and values into a [batch, heads, capacity, size] cache.

    `lengths` counts each sequence's positions, the new ones included.
    """

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, qkv: Tensor, keys: Tensor, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
        query, key, value = (split_heads(x, self.heads) for x in qkv.chunk(3, dim=-1))
        new = qkv.shape[1]
        positions = (lengths[:, None] - new + torch.arange(new, device=qkv.device))[:, None, :, None]
        keys.scatter_(2, positions.expand_as(key), key)
        values.scatter_(2, positions.expand_as(value), value)
        visible = torch.arange(keys.shape[2], device=qkv.device) <= positions
        return join_heads(F.scaled_dot_product_attention(query, keys, values, visible)), keys, values


class Rotary(nn.Module):
    """Turns neighbouring channel pairs of each head. `cos` and `sin` are [batch, time, head size / 2]."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        first, second = x.unflatten(-1, (self.heads, -1, 2)).unbind(-1)
        cos, sin = cos[:, :, None], sin[:, :, None]
        return torch.stack([first * cos - second * sin, first * sin + second * cos], dim=-1).flatten(2)
