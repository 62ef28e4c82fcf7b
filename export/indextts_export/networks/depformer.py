"""Defines a step of PersonaPlex's depformer, a transformer that scores an audio stream's next code."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .attention import CachedAttention


@dataclass(frozen=True)
class DepformerSize:
    """Holds the dimensions of the depformer."""

    hidden: int  # This is the width of the main transformer, whose state is the input.
    width: int
    inner: int
    heads: int
    layers: int
    codes: int
    text_tokens: int


class RMSNorm(nn.Module):
    """Applies RMSNorm, with the weight in the name and shape that the checkpoint stores."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.ones(1, 1, width))

    def forward(self, x: Tensor) -> Tensor:
        return x * (x.square().mean(-1, keepdim=True) + 1e-8).rsqrt() * self.alpha


class DepformerLayer(nn.Module):
    """Applies causal attention over the earlier streams, and then a SwiGLU feed-forward."""

    int8_form = "blockwise"

    def __init__(self, size: DepformerSize) -> None:
        super().__init__()
        self.attention_norm = RMSNorm(size.width)
        self.gate_norm = RMSNorm(size.width)
        self.qkv = nn.Linear(size.width, 3 * size.width, bias=False)
        self.attention = CachedAttention(size.heads)
        self.out = nn.Linear(size.width, size.width, bias=False)
        self.up = nn.Linear(size.width, 2 * size.inner, bias=False)
        self.down = nn.Linear(size.inner, size.width, bias=False)

    def forward(
        self, x: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, span: Tensor
    ) -> tuple[Tensor, ...]:
        attended, keys, values = self.attention(self.qkv(self.attention_norm(x)), keys, values, lengths, span)
        x = x + self.out(attended)
        gate, hidden = self.up(self.gate_norm(x)).chunk(2, dim=-1)
        return x + self.down(F.silu(gate) * hidden), keys, values


class DepformerStep(nn.Module):
    """Scores one stream's code, given the main transformer's state and the previous token."""

    def __init__(self, size: DepformerSize, vocabulary: int) -> None:
        """Takes the `vocabulary` of the previous token, which is text or the previous stream's code."""
        super().__init__()
        self.project = nn.Linear(size.hidden, size.width, bias=False)
        self.tokens = nn.Embedding(vocabulary + 1, size.width)  # The last is the start token.
        self.layers = nn.ModuleList(DepformerLayer(size) for _ in range(size.layers))
        self.head = nn.Linear(size.width, size.codes, bias=False)

    def forward(
        self,
        hidden: Tensor,
        picked: Tensor,
        target: Tensor,
        provided: Tensor,
        lengths: Tensor,
        span: Tensor,
        *cache: Tensor,
    ) -> tuple[Tensor, ...]:
        """Returns the logits and the updated KV cache.

        The previous token is `target` where that is `provided`, and `picked` elsewhere. Token -1 adds
        nothing.
        """
        token = torch.where(provided, target, picked)
        projected = self.project(hidden)
        embedding = self.tokens(token.clamp(min=0))
        has_token = (token >= 0)[:, None]
        x = (projected + embedding * has_token)[:, None]
        updated: list[Tensor] = []
        for layer, keys, values in zip(self.layers, cache[::2], cache[1::2], strict=True):
            x, keys, values = layer(x, keys, values, lengths, span)
            updated += [keys, values]
        return self.head(x[:, 0]), *updated
