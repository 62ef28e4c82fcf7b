"""Defines CAM++, which turns Kaldi filter banks into the style vector that identifies a voice."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

BANDS = 80
DILATIONS = (1, 2, 2)
POOLING_FRAMES = 100


@dataclass(frozen=True)
class CamPlusSize:
    """Holds the dimensions of CAM++."""

    head: int
    stem: int
    growth: int
    bottleneck: int
    layers: tuple[int, ...]
    style: int


class NormedConv2d(nn.Module):
    """Convolves over [bands, time] and applies batch norm. Only the bands are strided."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, (stride, 1), kernel // 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x))


class Residual(nn.Module):
    """Applies one residual block of the two-dimensional front end."""

    def __init__(self, width: int, stride: int) -> None:
        super().__init__()
        self.first = NormedConv2d(width, width, 3, stride)
        self.second = NormedConv2d(width, width, 3, 1)
        self.shortcut = NormedConv2d(width, width, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.second(F.relu(self.first(x))) + self.shortcut(x))


class Squeeze(nn.Module):
    """Reduces the number of channels with batch norm, ReLU and a pointwise convolution."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(inputs)
        self.conv = nn.Conv1d(inputs, outputs, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(F.relu(self.norm(x)))


class GatedLayer(nn.Module):
    """Appends channels that are gated by context-aware masking (CAM).

    A frame's context is the mean of the whole clip plus the mean of the frame's pooling window.
    """

    def __init__(self, inputs: int, size: CamPlusSize, dilation: int) -> None:
        super().__init__()
        self.squeeze = Squeeze(inputs, size.bottleneck)
        self.norm = nn.BatchNorm1d(size.bottleneck)
        self.local = nn.Conv1d(size.bottleneck, size.growth, 3, 1, dilation, dilation, bias=False)
        self.gate_in = nn.Conv1d(size.bottleneck, size.bottleneck // 2, 1)
        self.gate_out = nn.Conv1d(size.bottleneck // 2, size.growth, 1)

    def forward(self, x: Tensor, pool: Tensor, spread: Tensor) -> Tensor:
        hidden = F.relu(self.norm(self.squeeze(x)))
        gate = self.gate_out(F.relu(self.gate_in(hidden @ pool))).sigmoid()
        return torch.cat([x, self.local(hidden) * (gate @ spread)], dim=1)


class DenseBlock(nn.Module):
    """Stacks densely connected TDNN layers, and then halves the number of channels."""

    def __init__(self, inputs: int, count: int, size: CamPlusSize, dilation: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            GatedLayer(inputs + i * size.growth, size, dilation) for i in range(count)
        )
        grown = inputs + count * size.growth
        self.outputs = grown // 2
        self.squeeze = Squeeze(grown, self.outputs)

    def forward(self, x: Tensor, pool: Tensor, spread: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x, pool, spread)
        return self.squeeze(x)


class CamPlus(nn.Module):
    """Computes the style vector of a clip's filter banks."""

    def __init__(self, size: CamPlusSize) -> None:
        super().__init__()
        self.enter = NormedConv2d(1, size.head, 3, 1)
        self.residuals = nn.Sequential(*(Residual(size.head, stride) for stride in (2, 1, 2, 1)))
        self.leave = NormedConv2d(size.head, size.head, 3, 2)
        self.stem = nn.Conv1d(size.head * BANDS // 8, size.stem, 5, stride=2, padding=2, bias=False)
        self.stem_norm = nn.BatchNorm1d(size.stem)
        self.blocks = nn.ModuleList()
        width = size.stem
        for count, dilation in zip(size.layers, DILATIONS, strict=True):
            block = DenseBlock(width, count, size, dilation)
            self.blocks.append(block)
            width = block.outputs
        self.norm = nn.BatchNorm1d(width)
        self.style = nn.Linear(2 * width, size.style, bias=False)
        self.style_norm = nn.BatchNorm1d(size.style, affine=False)

    def forward(self, fbank: Tensor) -> Tensor:
        x = F.relu(self.enter(fbank.transpose(1, 2)[:, None]))
        x = F.relu(self.leave(self.residuals(x))).flatten(1, 2)
        x = F.relu(self.stem_norm(self.stem(x)))

        pool, spread = _pooling_matrices(x)
        for block in self.blocks:
            x = block(x, pool, spread)

        x = F.relu(self.norm(x))
        mean = x.mean(2)
        squared_deviations = (x - mean[:, :, None]).square().sum(2)
        frames = spread.sum()
        deviation = (squared_deviations / (frames - 1)).sqrt()
        return self.style_norm(self.style(torch.cat([mean, deviation], dim=1)))


def _pooling_matrices(x: Tensor) -> tuple[Tensor, Tensor]:
    """Returns `pool`, [time, windows], and `spread`, [windows, time], for `x` of [batch, channels, time].

    Multiplying by `pool` gives each window's mean plus the clip's mean. Multiplying by `spread` copies each
    window's value back to its frames.
    """
    time = x.shape[2]
    windows = torch.arange((time + POOLING_FRAMES - 1) // POOLING_FRAMES, device=x.device)
    window_of_frame = torch.arange(time, device=x.device) // POOLING_FRAMES
    spread = (window_of_frame == windows[:, None]).to(x.dtype)
    pool = (spread / spread.sum(1, keepdim=True) + 1 / spread.sum()).T
    return pool, spread
