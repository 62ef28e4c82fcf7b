"""The semantic codecs: between w2v-BERT's feature space and the talker's codes."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .layers import FeedForward, TimeConv

EPS = 1e-6
NEAR_TIE = 3e-4  # Of the best score.
MOST_TIED = 8


@dataclass(frozen=True)
class CodecSize:
    features: int
    codes: int
    code_width: int
    width: int
    inner: int
    layers: int


class ConvNextLayer(nn.Module):
    def __init__(self, size: CodecSize) -> None:
        super().__init__()
        self.depthwise = TimeConv(size.width, size.width, 7, padding=3, groups=size.width)
        self.feed_forward = FeedForward(size.width, size.inner, nn.GELU(), EPS)
        self.scale = nn.Parameter(torch.ones(size.width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.scale * self.feed_forward(self.depthwise(x))


class ConvNext(nn.Module):
    def __init__(self, size: CodecSize) -> None:
        super().__init__()
        self.enter = TimeConv(size.features, size.width, 7, padding=3)
        self.enter_norm = nn.LayerNorm(size.width, eps=EPS)
        self.layers = nn.Sequential(*(ConvNextLayer(size) for _ in range(size.layers)))
        self.leave_norm = nn.LayerNorm(size.width, eps=EPS)
        self.leave = nn.Linear(size.width, size.features)

    def forward(self, x: Tensor) -> Tensor:
        return self.leave(self.leave_norm(self.layers(self.enter_norm(self.enter(x)))))


class Codebook(nn.Module):
    def __init__(self, size: CodecSize) -> None:
        super().__init__()
        self.entries = nn.Embedding(size.codes, size.code_width)
        self.widen = nn.Linear(size.code_width, size.features)

    def forward(self, codes: Tensor) -> Tensor:
        return self.widen(self.entries(codes))


class ReferenceQuantizer(nn.Module):
    """IndexTTS-2 snaps the reference's features to the codebook before they prompt the flow."""

    def __init__(self, size: CodecSize) -> None:
        super().__init__()
        self.encoder = ConvNext(size)
        self.narrow = nn.Linear(size.features, size.code_width)
        self.codebook = Codebook(size)

    def scores(self, w2v_features: Tensor) -> Tensor:
        directions = F.normalize(self.codebook.entries.weight, dim=-1)
        return F.linear(self.narrow(self.encoder(w2v_features)), directions)

    def forward(self, w2v_features: Tensor) -> tuple[Tensor, Tensor]:
        codes = self.scores(w2v_features).argmax(-1)
        return codes.int(), self.codebook(codes)


class QuantizerNearTies(nn.Module):
    """Every `semantic` that a sound engine may give, along a new first axis: rounding decides a near-tie."""

    def __init__(self, quantizer: ReferenceQuantizer) -> None:
        super().__init__()
        self.quantizer = quantizer

    def forward(self, w2v_features: Tensor) -> dict[str, Tensor]:
        scores, codes = self.quantizer.scores(w2v_features).topk(MOST_TIED)
        is_tied = scores[..., :1] - scores <= NEAR_TIE * scores[..., :1].abs()
        return {
            "semantic": self.quantizer.codebook(torch.where(is_tied, codes, codes[..., :1]).movedim(-1, 0))
        }


class LatentCodeDecoder(nn.Module):
    """IndexTTS-2: a code's codebook entry, plus a projection of the talker state that chose it."""

    def __init__(self, size: CodecSize, widths: list[int]) -> None:
        super().__init__()
        self.codebook = Codebook(size)
        self.project = nn.Sequential(*(nn.Linear(a, b) for a, b in pairwise([*widths, size.features])))

    def forward(self, codes: Tensor, latents: Tensor) -> Tensor:
        return self.codebook(codes) + self.project(latents)


class UpsamplingCodeDecoder(nn.Module):
    """IndexTTS-2.5: each code becomes two feature frames."""

    def __init__(self, size: CodecSize) -> None:
        super().__init__()
        self.codebook = Codebook(size)
        self.decoder = ConvNext(size)
        self.smooth = TimeConv(size.features, size.features, 3, padding=1)

    def forward(self, codes: Tensor) -> Tensor:
        x = self.decoder(self.codebook(codes))
        return self.smooth(torch.stack([x, x], dim=2).flatten(1, 2))
