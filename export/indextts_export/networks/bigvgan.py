"""Defines BigVGAN v2, the vocoder that turns a mel into a waveform."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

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

    def forward(self, x: Tensor) -> Tensor:
        return anti_aliased_snake(x, *self.constants())


def anti_aliased_snake(
    x: Tensor,
    frequency: Tensor,
    gain: Tensor,
    up_even: Tensor,
    up_odd: Tensor,
    down_even: Tensor,
    down_odd: Tensor,
) -> Tensor:
    """Upsamples `x` to its even and odd samples, activates both, and downsamples them again."""
    width = x.shape[1]
    x = F.pad(x, (3, 3), mode="replicate")
    even, odd = (F.conv1d(x, taps, groups=width) for taps in (up_even, up_odd))
    even, odd = (phase + gain * (phase * frequency).sin().square() for phase in (even, odd))
    # The doubled signal's edges repeat: its first sample is even and its last is odd.
    first, final = even[..., :1], odd[..., -1:]
    even = torch.cat([first] * 2 + [even] + [final] * 3, dim=2)
    odd = torch.cat([first] * 3 + [odd] + [final] * 2, dim=2)
    return F.conv1d(even, down_even, groups=width) + F.conv1d(odd, down_odd, groups=width)


class Residual(nn.Module):
    """Applies a dilated and a plain convolution, each after an activation, and adds the input."""

    def __init__(self, width: int, kernel: int, dilation: int, log_scale: bool) -> None:
        super().__init__()
        self.first_snake = AntiAliasedSnake(width, log_scale)
        self.first = nn.Conv1d(width, width, kernel, dilation=dilation, padding=dilation * (kernel // 2))
        self.second_snake = AntiAliasedSnake(width, log_scale)
        self.second = nn.Conv1d(width, width, kernel, padding=kernel // 2)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(self.second_snake(self.first(self.first_snake(x))))


class Stage(nn.Module):
    """Upsamples, and then averages several anti-aliased multi-periodicity (AMP) blocks."""

    def __init__(self, size: BigVganSize, index: int) -> None:
        super().__init__()
        rate, kernel = size.rates[index], size.upsample_kernels[index]
        input_width = size.width // 2**index
        width = input_width // 2
        self.upsample = nn.ConvTranspose1d(input_width, width, kernel, rate, (kernel - rate) // 2)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                *(Residual(width, block_kernel, dilation, size.log_scale) for dilation in dilations)
            )
            for block_kernel, dilations in zip(size.block_kernels, size.block_dilations, strict=True)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.upsample(x)
        first, *others = (block(x) for block in self.blocks)
        return sum(others, start=first) / len(self.blocks)


class BigVgan(nn.Module):
    """Turns a mel of [batch, frames, bands] into a waveform of [batch, samples]."""

    def __init__(self, size: BigVganSize) -> None:
        super().__init__()
        width = size.width // 2 ** len(size.rates)  # Each stage halves the channels.
        self.enter = nn.Conv1d(size.mels, size.width, OUTER_KERNEL, padding=OUTER_KERNEL // 2)
        self.stages = nn.Sequential(*(Stage(size, index) for index in range(len(size.rates))))
        self.snake = AntiAliasedSnake(width, size.log_scale)
        self.leave = nn.Conv1d(width, 1, OUTER_KERNEL, padding=OUTER_KERNEL // 2, bias=size.final_bias)
        self.limit = nn.Tanh() if size.final_tanh else nn.Hardtanh()

    def forward(self, mel: Tensor) -> Tensor:
        x = self.stages(self.enter(mel.transpose(1, 2)))
        return self.limit(self.leave(self.snake(x)))[:, 0]
