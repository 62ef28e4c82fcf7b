"""Defines w2v-BERT 2.0, up to the layer whose output IndexTTS uses."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indextts_runtime.kernels.operators import split_heads

from .attention import attend
from .layers import FeedForward, TimeConv

LAYERS = 17


@dataclass(frozen=True)
class W2vBertSize:
    """Holds the dimensions of w2v-BERT."""

    input: int
    width: int
    inner: int
    heads: int
    kernel: int
    left: int  # Keys further away than `left` or `right` share one distance embedding.
    right: int
    eps: float


class DistanceAttention(nn.Module):
    """Scores keys by content and by a learned embedding of their distance from the query."""

    def __init__(self, size: W2vBertSize) -> None:
        super().__init__()
        self.heads = size.heads
        self.norm = nn.LayerNorm(size.width, eps=size.eps)
        self.query, self.key, self.value, self.out = (nn.Linear(size.width, size.width) for _ in range(4))
        self.distances = nn.Linear(size.width // size.heads, size.left + size.right + 1, bias=False)

    def forward(self, x: Tensor, distance: Tensor, mask: Tensor) -> Tensor:
        x = self.norm(x)
        query, key, value = (split_heads(part(x), self.heads) for part in (self.query, self.key, self.value))
        # Scoring each distance once and looking it up avoids a [time, time, head size] tensor.
        bias = self.distances(query).gather(-1, distance)
        return self.out(attend(query, key, value, bias, mask))


class CausalConvolution(nn.Module):
    """Applies a conformer's convolution module, which here reads only the present and earlier frames."""

    def __init__(self, size: W2vBertSize) -> None:
        super().__init__()
        self.history = size.kernel - 1
        self.norm = nn.LayerNorm(size.width, eps=size.eps)
        self.up = nn.Linear(size.width, 2 * size.width, bias=False)
        self.depthwise = TimeConv(size.width, size.width, size.kernel, groups=size.width, bias=False)
        self.inner_norm = nn.LayerNorm(size.width, eps=size.eps)
        self.down = nn.Linear(size.width, size.width, bias=False)

    def forward(self, x: Tensor, keep: Tensor) -> Tensor:
        x = F.glu(self.up(self.norm(x) * keep))
        x = self.depthwise(F.pad(x, (0, 0, self.history, 0)))
        return self.down(F.silu(self.inner_norm(x)))


class W2vBertLayer(nn.Module):
    """Applies a conformer block: attention and convolution, between two half-weighted feed-forwards."""

    int8_form = "blockwise"
    is_repeated = True

    def __init__(self, size: W2vBertSize) -> None:
        super().__init__()
        self.before = FeedForward(size.width, size.inner, nn.SiLU(), size.eps)
        self.attention = DistanceAttention(size)
        self.convolution = CausalConvolution(size)
        self.after = FeedForward(size.width, size.inner, nn.SiLU(), size.eps)
        self.norm = nn.LayerNorm(size.width, eps=size.eps)

    def forward(self, x: Tensor, keep: Tensor, distance: Tensor, mask: Tensor) -> Tensor:
        x = x + 0.5 * self.before(x)
        x = x + self.attention(x, distance, mask)
        x = x + self.convolution(x, keep)
        return self.norm(x + 0.5 * self.after(x))


class W2vBert(nn.Module):
    """Encodes stacked filter banks. `mask` is false for the frames that are padding."""

    def __init__(self, size: W2vBertSize) -> None:
        super().__init__()
        self.size = size
        self.norm = nn.LayerNorm(size.input, eps=size.eps)
        self.project = nn.Linear(size.input, size.width)
        self.layers = nn.ModuleList(W2vBertLayer(size) for _ in range(LAYERS))

    def forward(self, frames: Tensor, mask: Tensor) -> Tensor:
        batch, time, _ = frames.shape
        keep = mask[:, :, None].to(frames.dtype)
        position = torch.arange(time, device=frames.device)
        distance = (position - position[:, None]).clamp(-self.size.left, self.size.right) + self.size.left
        distance = distance.expand(batch, self.size.heads, time, time)
        x = self.project(self.norm(frames)) * keep
        for layer in self.layers:
            x = layer(x, keep, distance, mask)
        return x


class SemanticEncoder(nn.Module):
    """Computes w2v-BERT's features, and standardises them with the checkpoint's statistics."""

    def __init__(self, size: W2vBertSize) -> None:
        super().__init__()
        self.w2v_bert = W2vBert(size)
        self.mean = nn.Parameter(torch.zeros(size.width))
        self.variance = nn.Parameter(torch.ones(size.width))

    def forward(self, w2v_input: Tensor, w2v_mask: Tensor) -> Tensor:
        return (self.w2v_bert(w2v_input, w2v_mask) - self.mean) / self.variance.sqrt()
