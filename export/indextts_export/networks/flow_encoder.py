"""Chatterbox's flow encoder: a transformer over speech tokens, then another at twice their rate."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .attention import hide, join_heads, split_heads
from .conditioner import PositionAttention
from .layers import FeedForward, TimeConv

LAYER_EPS = 1e-12


@dataclass(frozen=True)
class FlowEncoderSize:
    tokens: int = 6561
    width: int = 512
    inner: int = 2048
    heads: int = 8
    token_layers: int = 6
    frame_layers: int = 4
    speaker: int = 192
    mels: int = 80


class RelativeAttention(PositionAttention):
    """Scores keys by content and by their distance from the query."""

    def forward(self, x: Tensor, distances: Tensor, visible: Tensor) -> Tensor:  # type: ignore[override]
        x = self.norm(x)
        query, key, value = (split_heads(part(x), self.heads) for part in (self.query, self.key, self.value))
        places, scale = split_heads(self.position(distances), self.heads), query.shape[-1] ** -0.5
        by_content = (scale * (query + self.content_bias[:, None])) @ key.transpose(2, 3)
        by_distance = (scale * (query + self.position_bias[:, None])) @ places.transpose(2, 3)
        scores = hide(by_content + _by_key(by_distance), visible)
        return self.out(join_heads(scores.softmax(-1) @ value))


def _by_key(scores: Tensor) -> Tensor:
    """From a column for each distance, `length` down to `1 - length`, to a column for each key.

    Query `i` finds key `j` in column `length - i + j`, so rows that are one shorter line the keys up.
    """
    length = scores.shape[2]
    return scores.flatten(2)[:, :, length:].unflatten(2, (length, 2 * length - 1)).narrow(3, 0, length)


class RelativeLayer(nn.Module):
    int8_form = "rows"
    is_repeated = True

    def __init__(self, size: FlowEncoderSize) -> None:
        super().__init__()
        self.attention = RelativeAttention(size.width, size.heads, LAYER_EPS)
        self.feed_forward = FeedForward(size.width, size.inner, nn.SiLU(), LAYER_EPS)

    def forward(self, x: Tensor, distances: Tensor, visible: Tensor) -> Tensor:
        x = x + self.attention(x, distances, visible)
        return x + self.feed_forward(x)


class Stack(nn.ModuleList):
    def forward(self, x: Tensor, visible: Tensor) -> Tensor:
        _, length, width = x.shape
        rates = 10000 ** (torch.arange(0, width, 2, device=x.device) / -width)
        angles = (length - torch.arange(2 * length, device=x.device))[:, None] * rates
        distances = torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)[None]
        for layer in self:
            x = layer(x, distances, visible)
        return x


class Entry(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project, self.norm = nn.Linear(width, width), nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.project(x)) * x.shape[-1] ** 0.5


class FlowEncoder(nn.Module):
    def __init__(self, size: FlowEncoderSize) -> None:
        super().__init__()
        self.tokens = nn.Embedding(size.tokens, size.width)
        self.token_entry, self.frame_entry = Entry(size.width), Entry(size.width)
        self.ahead, self.behind, self.smooth = (TimeConv(size.width, size.width, n) for n in (4, 3, 5))
        self.token_layers = Stack(RelativeLayer(size) for _ in range(size.token_layers))
        self.frame_layers = Stack(RelativeLayer(size) for _ in range(size.frame_layers))
        self.norm = nn.LayerNorm(size.width)
        self.mu, self.speaker = nn.Linear(size.width, size.mels), nn.Linear(size.speaker, size.mels)

    def forward(self, tokens: Tensor, lengths: Tensor, speaker_embedding: Tensor) -> tuple[Tensor, Tensor]:
        """Rows are padded at the end, and `lengths` counts their real tokens."""
        length = tokens.shape[1]
        visible = torch.arange(length, device=tokens.device) < lengths[:, None]
        # Only one convolution looks ahead, and past a row's end it must find zeros.
        x = self.token_entry(self.tokens(tokens)) * visible[:, :, None]
        ahead = F.leaky_relu(self.ahead(F.pad(x, (0, 0, 0, 3))))
        x = self.token_layers(x + self.behind(F.pad(ahead, (0, 0, 2, 0))), visible)

        x = self.frame_entry(self.smooth(F.pad(torch.stack([x, x], dim=2).flatten(1, 2), (0, 0, 4, 0))))
        x = self.frame_layers(x, torch.arange(2 * length, device=tokens.device) < 2 * lengths[:, None])
        return self.mu(self.norm(x)), self.speaker(F.normalize(speaker_embedding, dim=1))
