"""Computes BigVGAN's activation in one kernel, which reads and writes its tensor once.

Each lane walks along a short run of one channel's samples, and keeps the unfinished outputs in registers. So
the signal at twice the sample rate is never stored. Channels lie innermost in memory, which is also the
layout in which cuDNN convolves without transposing.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from . import tiles
from .operators import NAMESPACE

# A run takes five more steps than it has samples. Longer runs would leave too few lanes to fill a GPU.
RUN_SAMPLES = 16
LANES = 256


@triton.jit
def _six_taps(taps: tl.tensor) -> tuple:
    first_three = tl.load(taps), tl.load(taps + 1), tl.load(taps + 2)
    return first_three + (tl.load(taps + 3), tl.load(taps + 4), tl.load(taps + 5))  # noqa: RUF005


@triton.jit
def _snake(x: tl.tensor, frequency: tl.tensor, gain: tl.tensor) -> tl.tensor:
    sine = tl.sin(x * frequency)
    return x + gain * sine * sine


@triton.jit(do_not_specialize=["samples"])
def kernel(
    x: tl.tensor,
    output: tl.tensor,
    frequencies: tl.tensor,
    gains: tl.tensor,
    up_even_taps: tl.tensor,
    up_odd_taps: tl.tensor,
    down_even_taps: tl.tensor,
    down_odd_taps: tl.tensor,
    lengths: tl.tensor,
    samples: tl.tensor,
    CHANNELS: tl.constexpr,
    RUN: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    row = tl.program_id(1)
    lane = tl.program_id(0) * LANES + tl.arange(0, LANES)
    channel = lane % CHANNELS
    run_start = lane // CHANNELS * RUN
    offset = row * samples * CHANNELS + channel
    length = tl.load(lengths + row)
    frequency = tl.load(frequencies + channel)
    gain = tl.load(gains + channel)
    # The seventh tap of the even filter and the first of the odd one are zero.
    up_even = _six_taps(up_even_taps)
    up_odd = _six_taps(up_odd_taps + 1)
    down_even = _six_taps(down_even_taps)
    down_odd = _six_taps(down_odd_taps)

    # Each of these is an output to which so many steps have contributed.
    sum1 = tl.zeros([LANES], tl.float32)
    sum2 = sum1
    sum3 = sum1
    sum4 = sum1
    sum5 = sum1
    for step in range(RUN + 5):
        # The even sample at `time` and the odd one before it come from the same six inputs.
        time = run_start + step - 2
        centre = tl.minimum(tl.maximum(time, 0), length)
        even = tl.zeros([LANES], tl.float32)
        odd = even
        for tap in tl.static_range(6):
            source = tl.minimum(tl.maximum(centre + tap - 3, 0), length - 1)
            sample = tl.load(x + offset + source * CHANNELS).to(tl.float32)
            even += up_even[tap] * sample
            odd += up_odd[tap] * sample
        even = _snake(even, frequency, gain)
        odd = _snake(odd, frequency, gain)
        # The doubled signal's edges repeat: its first sample is even and its last is odd.
        odd = tl.where(time <= 0, even, odd)
        even = tl.where(time >= length, odd, even)

        finished = sum5 + down_even[5] * even + down_odd[5] * odd
        sum5 = sum4 + down_even[4] * even + down_odd[4] * odd
        sum4 = sum3 + down_even[3] * even + down_odd[3] * odd
        sum3 = sum2 + down_even[2] * even + down_odd[2] * odd
        sum2 = sum1 + down_even[1] * even + down_odd[1] * odd
        sum1 = down_even[0] * even + down_odd[0] * odd
        target = time - 3
        finished = tl.where(target < length, finished, 0)
        tl.store(output + offset + target * CHANNELS, finished, (target >= run_start) & (target < samples))


@torch.library.custom_op(f"{NAMESPACE}::anti_aliased_snake_kernel", mutates_args=())
def run(
    x: Tensor,
    frequency: Tensor,
    gain: Tensor,
    up_even: Tensor,
    up_odd: Tensor,
    down_even: Tensor,
    down_odd: Tensor,
    lengths: Tensor,
    dtype: torch.dtype = torch.float32,
) -> Tensor:
    """Computes in float32, whatever type `x` has, and gives the result as `dtype`."""
    batch, channels, samples = x.shape
    output = _channels_last(x, dtype)
    run_samples, lanes = RUN_SAMPLES, LANES
    if tiles.are_large():
        run_samples, lanes = 2, min(triton.next_power_of_2(triton.cdiv(samples, 2) * channels), 1 << 20)
    programs = triton.cdiv(triton.cdiv(samples, run_samples) * channels, lanes)
    kernel[programs, batch](
        x.transpose(1, 2).contiguous(),
        output,
        frequency,
        gain,
        up_even,
        up_odd,
        down_even,
        down_odd,
        lengths,
        samples,
        CHANNELS=channels,
        RUN=run_samples,
        LANES=lanes,
    )
    return output


@run.register_fake
def _result(x: Tensor, *others: Tensor | torch.dtype) -> Tensor:
    return _channels_last(x, others[-1] if isinstance(others[-1], torch.dtype) else torch.float32)


def _channels_last(x: Tensor, dtype: torch.dtype) -> Tensor:
    batch, channels, samples = x.shape
    return x.new_empty_strided((batch, channels, samples), (samples * channels, 1, channels), dtype=dtype)
