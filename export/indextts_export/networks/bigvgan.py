"""Defines BigVGAN v2, the vocoder that turns a mel into a waveform."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indextts_runtime.kernels.operators import anti_aliased_snake, zero_past

FILTER_TAPS = 12
ACTIVATION_RECEPTIVE_FIELD = 6  # One activation reads this many samples on either side.
OUTER_KERNEL = 7


@dataclass(frozen=True)
class BigVganSize:
    """Holds the dimensions and options of BigVGAN."""

    mels: int
    width: int
    rates: list[int]
    upsample_kernels: list[int]
    block_kernels: list[int]
    block_dilations: list[list[int]]
    log_scale: bool
    final_bias: bool
    final_tanh: bool

    @property
    def receptive_field(self) -> int:
        """Returns how many mel frames on either side can change a sample."""
        block = max(
            sum(2 * ACTIVATION_RECEPTIVE_FIELD + (dilation + 1) * (kernel // 2) for dilation in dilations)
            for kernel, dilations in zip(self.block_kernels, self.block_dilations, strict=True)
        )
        receptive_field = ACTIVATION_RECEPTIVE_FIELD + OUTER_KERNEL // 2
        for rate, kernel in reversed(list(zip(self.rates, self.upsample_kernels, strict=True))):
            receptive_field = math.ceil((receptive_field + block + kernel) / rate)
        return receptive_field + OUTER_KERNEL // 2


class AntiAliasedSnake(nn.Module):
    """Computes the activation x + sin²(ax) / b at twice the sample rate, between two low-pass filters.

    The doubled signal is kept as its even and odd samples. That replaces a transposed and a strided
    convolution with four short ones, which engines run several times faster.
    """

    def __init__(self, width: int, log_scale: bool) -> None:
        super().__init__()
        self.log_scale = log_scale
        self.frequency = nn.Parameter(torch.zeros(width))
        self.damping = nn.Parameter(torch.zeros(width))
        self.up_filter = nn.Parameter(torch.zeros(1, 1, FILTER_TAPS))
        self.down_filter = nn.Parameter(torch.zeros(1, 1, FILTER_TAPS))

    def constants(self) -> tuple[Tensor, ...]:
        """Returns the arguments of `anti_aliased_snake` that depend only on the weights."""
        frequency: Tensor = self.frequency
        damping: Tensor = self.damping
        if self.log_scale:
            frequency, damping = frequency.exp(), damping.exp()
        up = 2 * self.up_filter.flip(2).expand(len(frequency), -1, -1)
        down = self.down_filter.expand(len(frequency), -1, -1)
        # The two phases of the upsampler are one sample apart. A zero tap lets them read the same input.
        up_even = F.pad(up[..., ::2], (0, 1))
        up_odd = F.pad(up[..., 1::2], (1, 0))
        gain = 1 / (damping + 1e-9)
        return frequency[:, None], gain[:, None], up_even, up_odd, down[..., 1::2], down[..., ::2]

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        frequency, gain, up_even, up_odd, down_even, down_odd = self.constants()
        return anti_aliased_snake(x, frequency, gain, up_even, up_odd, down_even, down_odd, lengths)


class Residual(nn.Module):
    """Applies a dilated and a plain convolution, each after an activation, and adds the input."""

    def __init__(self, width: int, kernel: int, dilation: int, log_scale: bool) -> None:
        super().__init__()
        self.first_snake = AntiAliasedSnake(width, log_scale)
        self.first = nn.Conv1d(width, width, kernel, dilation=dilation, padding=dilation * (kernel // 2))
        self.second_snake = AntiAliasedSnake(width, log_scale)
        self.second = nn.Conv1d(width, width, kernel, padding=kernel // 2)

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        hidden = self.first(self.first_snake(x, lengths))
        return x + self.second(self.second_snake(hidden, lengths))


class AmpBlock(nn.ModuleList):
    """Chains residual layers into an anti-aliased multi-periodicity (AMP) block."""

    def forward(self, x: Tensor, lengths: Tensor | None) -> Tensor:
        for residual in self:
            x = residual(x, lengths)
        return x


class Stage(nn.Module):
    """Upsamples, and then averages several AMP blocks."""

    def __init__(self, size: BigVganSize, index: int) -> None:
        super().__init__()
        rate, kernel = size.rates[index], size.upsample_kernels[index]
        self.rate = rate
        input_width = size.width // 2**index
        width = input_width // 2
        self.upsample = nn.ConvTranspose1d(input_width, width, kernel, rate, (kernel - rate) // 2)
        self.blocks = nn.ModuleList(
            AmpBlock(Residual(width, block_kernel, dilation, size.log_scale) for dilation in dilations)
            for block_kernel, dilations in zip(size.block_kernels, size.block_dilations, strict=True)
        )

    def forward(self, x: Tensor, lengths: Tensor | None) -> tuple[Tensor, Tensor | None]:
        x = self.upsample(zero_past(x, lengths))
        if lengths is not None:
            lengths = lengths * self.rate
        first, *others = (block(x, lengths) for block in self.blocks)
        return sum(others, start=first) / len(self.blocks), lengths


class BigVgan(nn.Module):
    """Turns a mel of [batch, frames, bands] into a waveform of [batch, samples]."""

    def __init__(self, size: BigVganSize) -> None:
        super().__init__()
        width = size.width // 2 ** len(size.rates)  # Each stage halves the channels.
        self.enter = nn.Conv1d(size.mels, size.width, OUTER_KERNEL, padding=OUTER_KERNEL // 2)
        self.stages = nn.ModuleList(Stage(size, index) for index in range(len(size.rates)))
        self.snake = AntiAliasedSnake(width, size.log_scale)
        self.leave = nn.Conv1d(width, 1, OUTER_KERNEL, padding=OUTER_KERNEL // 2, bias=size.final_bias)
        self.limit = nn.Tanh() if size.final_tanh else nn.Hardtanh()

    def forward(self, mel: Tensor, lengths: Tensor | None = None) -> Tensor:
        """With `lengths`, each row's frames from there on are padding, which changes no sample before it."""
        x = self.enter(zero_past(mel.transpose(1, 2), lengths))
        for stage in self.stages:
            x, lengths = stage(x, lengths)
        return self.limit(self.leave(self.snake(x, lengths)))[:, 0]
