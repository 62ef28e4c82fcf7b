"""Defines attention in plain torch, as modules that a lowering can replace with an engine's operators."""

import torch
from torch import Tensor, nn

from indextts_runtime.kernels.operators import cached_attention, full_attention, join_heads, paged_attention

# This replaces the score of a masked key. Adding a number would not do, as trained scores could outgrow it.
LOWEST_SCORE = torch.finfo(torch.float32).min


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
        return full_attention(query, key, value, visible, self.heads)


class LeftPaddedAttention(FullAttention):
    """Promises that all the keys that are not `visible` come first, which lets a kernel skip them."""


class CachedAttention(nn.Module):
    """Computes causal attention, and appends the new keys and values to a KV cache, which it returns too."""

    def __init__(self, heads: int) -> None:
        super().__init__()
        self.heads = heads

    def forward(
        self, qkv: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, span: Tensor
    ) -> tuple[Tensor, ...]:
        return cached_attention(qkv, keys, values, lengths, span), keys, values


class ResizedAttention(CachedAttention):
    """Promises nothing of the size of the cache's slots, which may differ from run to run."""


class PagedAttention(CachedAttention):
    """Finds each sequence's keys and values through a table of pages."""

    def forward(
        self, qkv: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, span: Tensor, *table: Tensor
    ) -> tuple[Tensor, ...]:
        return paged_attention(qkv, keys, values, lengths, span, *table), keys, values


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
