"""The talker: a GPT-2 stack, and the embeddings that feed it."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .attention import CachedAttention
from .layers import FeedForward


@dataclass(frozen=True)
class GptSize:
    width: int
    heads: int
    layers: int
    text_ids: int
    text_positions: int
    languages: int
    codes: int
    code_positions: int


class PromptEmbedder(nn.Module):
    """The rows before the first code: speaker latents with the emotion, two speed rows, then the text.

    One form serves both versions: IndexTTS-2's language table and IndexTTS-2.5's speed rows are zeros.
    """

    def __init__(self, size: GptSize) -> None:
        super().__init__()
        self.speeds = nn.Parameter(torch.zeros(2, size.width))
        self.text = nn.Embedding(size.text_ids, size.width)
        self.positions = nn.Embedding(size.text_positions, size.width)
        self.languages = nn.Embedding(size.languages, size.width)

    def forward(self, speaker_latents: Tensor, emotion: Tensor, text_ids: Tensor, language: Tensor) -> Tensor:
        positions = self.positions(torch.arange(text_ids.shape[1], device=text_ids.device))
        text = self.text(text_ids) + positions + self.languages(language)[:, None]
        speeds = self.speeds.flip(0).expand(text.shape[0], -1, -1)
        return torch.cat([speaker_latents + emotion[:, None], speeds, text], dim=1)


class CodeEmbedder(nn.Module):
    def __init__(self, size: GptSize) -> None:
        super().__init__()
        self.codes = nn.Embedding(size.codes, size.width)
        self.positions = nn.Embedding(size.code_positions, size.width)

    def forward(self, code: Tensor, position: Tensor) -> Tensor:
        return (self.codes(code) + self.positions(position))[:, None]


class GptLayer(nn.Module):
    int8_form = "blocks"

    def __init__(self, size: GptSize) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(size.width)
        self.qkv = nn.Linear(size.width, 3 * size.width)
        self.attention = CachedAttention(size.heads)
        self.out = nn.Linear(size.width, size.width)
        self.feed_forward = FeedForward(size.width, 4 * size.width, nn.GELU(approximate="tanh"))

    def forward(
        self, x: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, span: Tensor
    ) -> tuple[Tensor, ...]:
        attended, keys, values = self.attention(self.qkv(self.norm(x)), keys, values, lengths, span)
        x = x + self.out(attended)
        return x + self.feed_forward(x), keys, values


class Gpt(nn.Module):
    """Reads new rows, a whole prompt or one code, and scores the code that follows the last of them."""

    def __init__(self, size: GptSize) -> None:
        super().__init__()
        self.layers = nn.ModuleList(GptLayer(size) for _ in range(size.layers))
        self.norm = nn.LayerNorm(size.width)
        self.latent_norm = nn.LayerNorm(size.width)
        self.head = nn.Linear(size.width, size.codes)

    def forward(self, rows: Tensor, lengths: Tensor, span: Tensor, *cache: Tensor) -> tuple[Tensor, ...]:
        """`cache` holds each layer's keys, then its values. Returns logits, latent and the cache."""
        updated: list[Tensor] = []
        for layer, keys, values in zip(self.layers, cache[::2], cache[1::2], strict=True):
            rows, keys, values = layer(rows, keys, values, lengths, span)
            updated += [keys, values]
        latent = self.latent_norm(self.norm(rows[:, -1]))
        return self.head(latent), latent, *updated
