"""Defines Whisper as a forced aligner: given the text, it says where it looks and how well it agrees."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indextts_runtime.kernels.operators import join_heads, split_heads

from .attention import LOWEST_SCORE, FullAttention
from .layers import FeedForward, TimeConv


@dataclass(frozen=True)
class WhisperSize:
    """Holds the dimensions of a Whisper checkpoint."""

    bands: int
    width: int
    heads: int
    inner: int
    encoder_layers: int
    decoder_layers: int
    frames: int
    positions: int
    tokens: int
    alignment_heads: tuple[tuple[int, int], ...]  # These pairs of a layer and a head follow the time.


class Projections(nn.Module):
    """Holds the weights of one attention block."""

    def __init__(self, size: WhisperSize) -> None:
        super().__init__()
        self.heads = size.heads
        self.norm = nn.LayerNorm(size.width)
        self.query, self.value, self.out = (nn.Linear(size.width, size.width) for _ in range(3))
        self.key = nn.Linear(size.width, size.width, bias=False)


class EncoderAttention(Projections):
    """Lets every frame attend to every other."""

    def __init__(self, size: WhisperSize) -> None:
        super().__init__(size)
        self.attention = FullAttention(size.heads)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(x)
        return self.out(self.attention(self.query(x), self.key(x), self.value(x)))


class DecoderAttention(Projections):
    """Attends to `audio`, or else to the tokens that are `visible`. It returns its weights too."""

    def forward(self, x: Tensor, audio: Tensor | None, visible: Tensor | None) -> tuple[Tensor, Tensor]:
        x = self.norm(x)
        source = x if audio is None else audio
        query = split_heads(self.query(x), self.heads)
        key, value = (split_heads(part(source), self.heads) for part in (self.key, self.value))
        scores = query @ key.transpose(2, 3) * query.shape[-1] ** -0.5
        weights = (scores if visible is None else torch.where(visible, scores, LOWEST_SCORE)).softmax(-1)
        return self.out(join_heads(weights @ value)), weights


class EncoderLayer(nn.Module):
    """Applies a transformer block to the audio's frames."""

    is_repeated = True

    def __init__(self, size: WhisperSize) -> None:
        super().__init__()
        self.attention = EncoderAttention(size)
        self.feed_forward = FeedForward(size.width, size.inner, nn.GELU())

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(x)
        return x + self.feed_forward(x)


class DecoderLayer(nn.Module):
    """Applies a transformer block to the tokens, and returns its weights on the audio too."""

    def __init__(self, size: WhisperSize) -> None:
        super().__init__()
        self.attention, self.cross_attention = DecoderAttention(size), DecoderAttention(size)
        self.feed_forward = FeedForward(size.width, size.inner, nn.GELU())

    def forward(self, x: Tensor, audio: Tensor, visible: Tensor) -> tuple[Tensor, Tensor]:
        x = x + self.attention(x, None, visible)[0]
        heard, weights = self.cross_attention(x, audio, None)
        x = x + heard
        return x + self.feed_forward(x), weights


class Whisper(nn.Module):
    """Reads two spellings of one text against the same audio, in one pass in which neither sees the other."""

    ignored: Tensor

    def __init__(self, size: WhisperSize) -> None:
        super().__init__()
        self.alignment_heads = size.alignment_heads
        self.entry = TimeConv(size.bands, size.width, 3, padding=1)
        self.downsample = TimeConv(size.width, size.width, 3, stride=2, padding=1)
        self.frame_positions = nn.Embedding(size.frames, size.width)
        self.encoder_layers = nn.ModuleList(EncoderLayer(size) for _ in range(size.encoder_layers))
        self.encoder_norm = nn.LayerNorm(size.width)
        self.embedding = nn.Embedding(size.tokens, size.width)
        self.positions = nn.Embedding(size.positions, size.width)
        self.decoder_layers = nn.ModuleList(DecoderLayer(size) for _ in range(size.decoder_layers))
        self.norm = nn.LayerNorm(size.width)
        self.head = nn.Linear(size.width, size.tokens, bias=False)
        # Export fills this in. It marks the tokens that say nothing about which word was heard.
        self.register_buffer("ignored", torch.zeros(size.tokens, dtype=torch.bool), persistent=False)

    def forward(
        self, mel: Tensor, tokens: Tensor, accepted: Tensor, letters: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns the log probability of the best `accepted` token after each token, and each letter's
        attention to the frames."""
        audio = self._encode(mel)
        count = tokens.shape[1]
        index = torch.arange(count + letters.shape[1], device=mel.device)
        start = torch.where(index < count, 0, count)
        visible = (index <= index[:, None]) & (index >= start[:, None])
        x = self.embedding(torch.cat([tokens, letters], dim=1)) + self.positions(index - start)
        aligned = []
        for number, layer in enumerate(self.decoder_layers):
            x, weights = layer(x, audio, visible)
            aligned += [weights[:, head, count:] for place, head in self.alignment_heads if place == number]
        logits = self.head(self.norm(x[:, :count]))
        total = torch.where(self.ignored, LOWEST_SCORE, logits).logsumexp(-1)
        return logits.gather(-1, accepted.long()).amax(-1) - total, torch.stack(aligned).mean(0)

    def _encode(self, mel: Tensor) -> Tensor:
        x = F.gelu(self.downsample(F.gelu(self.entry(mel))))
        x = x + self.frame_positions(torch.arange(x.shape[1], device=mel.device))
        for layer in self.encoder_layers:
            x = layer(x)
        return self.encoder_norm(x)
