"""Defines the semantic codecs, which convert between w2v-BERT's features and the talker's codes."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .layers import FeedForward, TimeConv

EPS = 1e-6
NEAR_TIE = 3e-4  # A score ties with the best one if it is within this fraction of it.
MAX_TIED_CODES = 8


@dataclass(frozen=True)
class CodecSize:
    """Holds the dimensions of a semantic codec."""

    features: int
    codes: int
    code_width: int
    width: int
    inner: int
    layers: int


class ConvNextLayer(nn.Module):
    """Applies a ConvNeXt block: a depthwise convolution and an MLP, as a scaled residual."""

    def __init__(self, size: CodecSize) -> None:
        super().__init__()
        self.depthwise = TimeConv(size.width, size.width, 7, padding=3, groups=size.width)
        self.feed_forward = FeedForward(size.width, size.inner, nn.GELU(), EPS)
        self.scale = nn.Parameter(torch.ones(size.width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.scale * self.feed_forward(self.depthwise(x))


class ConvNext(nn.Module):
    """Stacks ConvNeXt blocks as Vocos does, to form the codec's encoder or decoder."""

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
    """Looks up each code's entry, and projects it to the width of the features."""

    def __init__(self, size: CodecSize) -> None:
        super().__init__()
        self.entries = nn.Embedding(size.codes, size.code_width)
        self.widen = nn.Linear(size.code_width, size.features)

    def forward(self, codes: Tensor) -> Tensor:
        return self.widen(self.entries(codes))


class ReferenceQuantizer(nn.Module):
    """Snaps a voice clip's features to the codebook, as IndexTTS-2 does before they prompt the flow model."""

    def __init__(self, size: CodecSize) -> None:
        super().__init__()
        self.encoder = ConvNext(size)
        self.narrow = nn.Linear(size.features, size.code_width)
        self.codebook = Codebook(size)

    def scores(self, w2v_features: Tensor) -> Tensor:
        """Scores every codebook entry for each frame, in the order of their cosine similarity."""
        directions = F.normalize(self.codebook.entries.weight, dim=-1)
        return F.linear(self.narrow(self.encoder(w2v_features)), directions)

    def forward(self, w2v_features: Tensor) -> tuple[Tensor, Tensor]:
        codes = self.scores(w2v_features).argmax(-1)
        return codes.int(), self.codebook(codes)


class QuantizerNearTies(nn.Module):
    """Lists every `semantic` output that a correct engine may give, along a new first axis.

    There can be several, because rounding decides between codes that nearly tie.
    """

    def __init__(self, quantizer: ReferenceQuantizer) -> None:
        super().__init__()
        self.quantizer = quantizer

    def forward(self, w2v_features: Tensor) -> dict[str, Tensor]:
        scores, codes = self.quantizer.scores(w2v_features).topk(MAX_TIED_CODES)
        is_tied = scores[..., :1] - scores <= NEAR_TIE * scores[..., :1].abs()
        accepted = torch.where(is_tied, codes, codes[..., :1])
        return {"semantic": self.quantizer.codebook(accepted.movedim(-1, 0))}


class LatentCodeDecoder(nn.Module):
    """Decodes IndexTTS-2's codes: each is its codebook entry plus a projection of the talker's latent."""

    def __init__(self, size: CodecSize, widths: list[int]) -> None:
        super().__init__()
        self.codebook = Codebook(size)
        self.project = nn.Sequential(*(nn.Linear(a, b) for a, b in pairwise([*widths, size.features])))

    def forward(self, codes: Tensor, latents: Tensor) -> Tensor:
        return self.codebook(codes) + self.project(latents)


class UpsamplingCodeDecoder(nn.Module):
    """Decodes IndexTTS-2.5's codes, each of which becomes two frames of features."""

    def __init__(self, size: CodecSize) -> None:
        super().__init__()
        self.codebook = Codebook(size)
        self.decoder = ConvNext(size)
        self.smooth = TimeConv(size.features, size.features, 3, padding=1)

    def forward(self, codes: Tensor) -> Tensor:
        x = self.decoder(self.codebook(codes))
        return self.smooth(torch.stack([x, x], dim=2).flatten(1, 2))
