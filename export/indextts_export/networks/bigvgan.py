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

SignalAndMargins = tuple[Tensor, Tensor | None]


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
        return self.reach_from(0) + OUTER_KERNEL // 2

    def reach_from(self, stage: int) -> int:
        """Returns how many of a stage's input samples on either side can change a sample of the waveform."""
        block = max(
            sum(residual_reach(kernel, dilation) for dilation in dilations)
            for kernel, dilations in zip(self.block_kernels, self.block_dilations, strict=True)
        )
        reach = ACTIVATION_RECEPTIVE_FIELD + OUTER_KERNEL // 2
        for rate, kernel in reversed(list(zip(self.rates, self.upsample_kernels, strict=True))[stage:]):
            reach = math.ceil((reach + block + kernel) / rate)
        return reach


def residual_reach(kernel: int, dilation: int) -> int:
    return 2 * ACTIVATION_RECEPTIVE_FIELD + (dilation + 1) * (kernel // 2)


class Trim(nn.Module):
    """Cuts `counts[0]` samples from the start of [batch, channels, time], and `counts[1]` from its end."""

    def forward(self, x: Tensor, counts: Tensor) -> Tensor:
        return x[:, :, int(counts[0]) : x.shape[2] - int(counts[1])]


class NarrowMargins(nn.Module):
    """Drops as much of the margins as no later layer reads. Returns the signal, and its new margins."""

    def __init__(self, later_reach: int) -> None:
        super().__init__()
        self.later_reach = later_reach
        self.trim = Trim()

    def forward(self, x: Tensor, margins: Tensor | None) -> SignalAndMargins:
        if margins is None:
            return x, None
        kept = margins.clamp(max=self.later_reach)
        return self.trim(x, margins - kept), kept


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

    def __init__(
        self, width: int, kernel: int, dilation: int, log_scale: bool, later_reach: int | None
    ) -> None:
        super().__init__()
        self.first_snake = AntiAliasedSnake(width, log_scale)
        self.first = nn.Conv1d(width, width, kernel, dilation=dilation, padding=dilation * (kernel // 2))
        self.second_snake = AntiAliasedSnake(width, log_scale)
        self.second = nn.Conv1d(width, width, kernel, padding=kernel // 2)
        self.narrow = None if later_reach is None else NarrowMargins(later_reach)

    def forward(self, x: Tensor, lengths: Tensor | None, margins: Tensor | None) -> SignalAndMargins:
        hidden = self.first(self.first_snake(x, lengths))
        x = x + self.second(self.second_snake(hidden, lengths))
        return self.narrow(x, margins) if self.narrow else (x, margins)


class AmpBlock(nn.ModuleList):
    """Chains residual layers into an anti-aliased multi-periodicity (AMP) block."""

    def forward(self, x: Tensor, lengths: Tensor | None, margins: Tensor | None) -> SignalAndMargins:
        for residual in self:
            x, margins = residual(x, lengths, margins)
        return x, margins


class Stage(nn.Module):
    """Upsamples, and then averages several AMP blocks."""

    def __init__(self, size: BigVganSize, index: int) -> None:
        super().__init__()
        rate, kernel = size.rates[index], size.upsample_kernels[index]
        self.rate = rate
        input_width = size.width // 2**index
        width = input_width // 2
        self.upsample = nn.ConvTranspose1d(input_width, width, kernel, rate, (kernel - rate) // 2)
        self.narrow = NarrowMargins(size.reach_from(index + 1))
        self.blocks = nn.ModuleList()
        for block_kernel, dilations in zip(size.block_kernels, size.block_dilations, strict=True):
            reaches = [residual_reach(block_kernel, dilation) for dilation in dilations]
            block = AmpBlock()
            for number, dilation in enumerate(dilations, 1):
                # Only the first stage's layers reach so many frames that it pays to narrow after each.
                later_reach = self.narrow.later_reach + sum(reaches[number:]) if index == 0 else None
                block.append(Residual(width, block_kernel, dilation, size.log_scale, later_reach))
            self.blocks.append(block)

    def forward(
        self, x: Tensor, lengths: Tensor | None, margins: Tensor | None
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        x = self.upsample(zero_past(x, lengths))
        lengths, margins = (None if count is None else count * self.rate for count in (lengths, margins))
        (total, margins), *others = [block(x, lengths, margins) for block in self.blocks]
        x, margins = self.narrow(sum((x for x, _ in others), start=total) / len(self.blocks), margins)
        return x, lengths, margins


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
        self.narrow = NarrowMargins(0)

    def forward(self, mel: Tensor, lengths: Tensor | None = None, margins: Tensor | None = None) -> Tensor:
        """Returns the waveform. It takes at most one of `lengths` and `margins`.

        With `lengths`, each row's frames from there on are padding, which changes no sample before it.
        `margins` counts the frames at the start and at the end that are only context. Each layer computes
        no more of them than later ones read, and the waveform leaves them out.
        """
        x = self.enter(zero_past(mel.transpose(1, 2), lengths))
        for stage in self.stages:
            x, lengths, margins = stage(x, lengths, margins)
        waveform, _ = self.narrow(self.leave(self.snake(x, lengths)), margins)
        return self.limit(waveform)[:, 0]


class BigVganWithMargins(BigVgan):
    """Takes `margins` as its second argument, as a graph's inputs are given in order."""

    def forward(self, mel: Tensor, margins: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(mel, margins=margins)
