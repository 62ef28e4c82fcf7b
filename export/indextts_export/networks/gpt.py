"""Defines the talker: a GPT-2 decoder with a KV cache, and the embedders that feed it."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .attention import PagedAttention, ResizedAttention
from .layers import FeedForward

SPEED_EMBEDDINGS = 2


@dataclass(frozen=True)
class GptSize:
    """Holds the dimensions of the talker, and the lengths of its embedding tables."""

    width: int
    heads: int
    layers: int
    text_ids: int
    text_positions: int
    languages: int
    codes: int
    code_positions: int


class PromptEmbedder(nn.Module):
    """Embeds the prompt: the speaker latents plus the emotion, then two speed embeddings, then the text.

    One form serves both versions: IndexTTS-2's language embeddings and IndexTTS-2.5's speed embeddings are
    zeros.
    """

    def __init__(self, size: GptSize) -> None:
        super().__init__()
        self.speeds = nn.Parameter(torch.zeros(SPEED_EMBEDDINGS, size.width))
        self.text = nn.Embedding(size.text_ids, size.width)
        self.positions = nn.Embedding(size.text_positions, size.width)
        self.languages = nn.Embedding(size.languages, size.width)

    def forward(self, speaker_latents: Tensor, emotion: Tensor, text_ids: Tensor, language: Tensor) -> Tensor:
        positions = self.positions(torch.arange(text_ids.shape[1], device=text_ids.device))
        text = self.text(text_ids) + positions + self.languages(language)[:, None]
        speeds = self.speeds.flip(0).expand(text.shape[0], -1, -1)
        return torch.cat([speaker_latents + emotion[:, None], speeds, text], dim=1)


class CodeEmbedder(nn.Module):
    """Embeds one code of each sequence with its position, as the input of a decode step."""

    def __init__(self, size: GptSize) -> None:
        super().__init__()
        self.codes = nn.Embedding(size.codes, size.width)
        self.positions = nn.Embedding(size.code_positions, size.width)

    def forward(self, code: Tensor, position: Tensor) -> Tensor:
        return (self.codes(code) + self.positions(position))[:, None]


class GptLayer(nn.Module):
    """Applies one GPT-2 block, and updates that block's part of the KV cache."""

    int8_form = "blockwise"

    def __init__(self, size: GptSize, is_paged: bool) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(size.width)
        self.qkv = nn.Linear(size.width, 3 * size.width)
        self.attention = (PagedAttention if is_paged else ResizedAttention)(size.heads)
        self.out = nn.Linear(size.width, size.width)
        self.feed_forward = FeedForward(size.width, 4 * size.width, nn.GELU(approximate="tanh"))

    def forward(self, x: Tensor, keys: Tensor, values: Tensor, *places: Tensor) -> tuple[Tensor, ...]:
        attended, keys, values = self.attention(self.qkv(self.norm(x)), keys, values, *places)
        x = x + self.out(attended)
        return x + self.feed_forward(x), keys, values


class Gpt(nn.Module):
    """Reads new embeddings into the KV cache, and scores the code that follows the last of them.

    A prefill gives it a whole prompt, and a decode step gives it one code of each sequence.
    """

    def __init__(self, size: GptSize, is_paged: bool = False) -> None:
        super().__init__()
        self.layers = nn.ModuleList(GptLayer(size, is_paged) for _ in range(size.layers))
        self.norm = nn.LayerNorm(size.width)
        self.latent_norm = nn.LayerNorm(size.width)
        self.head = nn.Linear(size.width, size.codes)

    def forward(self, rows: Tensor, lengths: Tensor, span: Tensor, *cache: Tensor) -> tuple[Tensor, ...]:
        """Returns the logits, the latent and the updated KV cache.

        `rows` is the exported graph's name for the embeddings, [batch, new positions, width]. `cache` holds
        the keys and then the values of each layer in turn, and lastly the page table if it has pages.
        """
        x = rows
        updated: list[Tensor] = []
        table = cache[2 * len(self.layers) :]
        for layer, keys, values in zip(self.layers, cache[::2], cache[1::2], strict=False):
            x, keys, values = layer(x, keys, values, lengths, span, *table)
            updated += [keys, values]
        latent = self.latent_norm(self.norm(x[:, -1]))
        return self.head(latent), latent, *updated
