"""One step of PersonaPlex's depformer: a small transformer that scores one audio stream's next code."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .attention import CachedAttention


@dataclass(frozen=True)
class DepformerSize:
    hidden: int  # The main transformer's width.
    width: int
    inner: int
    heads: int
    layers: int
    codes: int
    text_tokens: int


class Norm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.ones(1, 1, width))

    def forward(self, x: Tensor) -> Tensor:
        return x * (x.square().mean(-1, keepdim=True) + 1e-8).rsqrt() * self.alpha


class DepformerLayer(nn.Module):
    int8_form = "blocks"

    def __init__(self, size: DepformerSize) -> None:
        super().__init__()
        self.attention_norm, self.gate_norm = Norm(size.width), Norm(size.width)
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
    def __init__(self, size: DepformerSize, vocabulary: int) -> None:
        """`vocabulary` is that of the token before: the text's, or the last stream's."""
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
        """The token before is `target` where that is provided, and else `picked`. Token -1 adds nothing."""
        token = torch.where(provided, target, picked)
        x = (self.project(hidden) + self.tokens(token.clamp(min=0)) * (token >= 0)[:, None])[:, None]
        updated: list[Tensor] = []
        for layer, keys, values in zip(self.layers, cache[::2], cache[1::2], strict=True):
            x, keys, values = layer(x, keys, values, lengths, span)
            updated += [keys, values]
        return self.head(x[:, 0]), *updated
