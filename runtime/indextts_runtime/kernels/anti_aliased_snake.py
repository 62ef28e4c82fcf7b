"""Computes BigVGAN's activation in one kernel, which reads and writes its tensor once.

Each lane walks along a short run of one channel's samples, and keeps the unfinished outputs in registers. So
the signal at twice the sample rate is never stored. Channels lie innermost in memory, which is also the
layout in which cuDNN convolves without transposing. The kernel also adds the bias of the convolution before
it and the residual, which would each take a pass of their own.
"""

from typing import Any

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
    """Needs only the sine's square, whose period is π. Within one period a short series is exact enough."""
    angle = x * frequency
    periods = tl.floor(angle * 0.318309886 + 0.5)
    # π is subtracted in three parts, so that a large angle keeps its precision.
    angle = angle - periods * 3.140625 - periods * 9.67502593994140625e-4 - periods * 1.509957990978376e-7
    square = tl.minimum(angle * angle, 2.56)  # Past a million or so the remainder means nothing.
    series = square * (-1 / 39916800) + 1 / 362880
    series = series * square - 1 / 5040
    series = series * square + 1 / 120
    series = series * square - 1 / 6
    series = series * square + 1
    return x + gain * square * series * series


@triton.jit
def _input(x: tl.tensor, residual: tl.tensor, bias: tl.tensor, place: tl.tensor) -> tl.tensor:
    sample = tl.load(x + place).to(tl.float32) + bias
    if residual is not None:
        sample += tl.load(residual + place)
    return sample


@triton.jit
def _first_window(
    x: tl.tensor,
    residual: tl.tensor,
    bias: tl.tensor,
    offset: tl.tensor,
    centre: tl.tensor,
    length: tl.tensor,
    CHANNELS: tl.constexpr,
) -> tuple:
    window = (_input(x, residual, bias, offset + tl.maximum(centre - 3, 0) * CHANNELS),)
    for tap in tl.static_range(1, 6):
        source = tl.minimum(tl.maximum(centre + tap - 3, 0), length - 1)
        window += (_input(x, residual, bias, offset + source * CHANNELS),)  # type: ignore[assignment]
    return window


@triton.jit(do_not_specialize=["samples"])
def kernel(
    x: tl.tensor,
    biases: tl.tensor,
    residual: tl.tensor,
    output: tl.tensor,
    summed: tl.tensor,
    frequencies: tl.tensor,
    gains: tl.tensor,
    up_even_taps: tl.tensor,
    up_odd_taps: tl.tensor,
    down_even_taps: tl.tensor,
    down_odd_taps: tl.tensor,
    lengths: tl.tensor,
    samples: tl.tensor,
    LENGTH_UNIT: tl.constexpr,
    CHANNELS: tl.constexpr,
    RUN: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    row = tl.program_id(1)
    lane = tl.program_id(0) * LANES + tl.arange(0, LANES)
    channel = lane % CHANNELS
    run_start = lane // CHANNELS * RUN
    offset = row * samples * CHANNELS + channel
    length = tl.load(lengths + row) * LENGTH_UNIT
    frequency = tl.load(frequencies + channel)
    gain = tl.load(gains + channel)
    bias = 0.0 if biases is None else tl.load(biases + channel).to(tl.float32)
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
    # The even sample at `time` and the odd one before it come from the same six inputs.
    centre = tl.minimum(tl.maximum(run_start - 2, 0), length)
    window = _first_window(x, residual, bias, offset, centre, length, CHANNELS)
    for step in range(RUN + 5):
        time = run_start + step - 2
        # The window moves on with the time, but not past either end.
        moves = (step > 0) & (time > 0) & (time <= length)
        newest = _input(x, residual, bias, offset + tl.minimum(time + 2, length - 1) * CHANNELS)
        window = (
            tl.where(moves, window[1], window[0]),
            tl.where(moves, window[2], window[1]),
            tl.where(moves, window[3], window[2]),
            tl.where(moves, window[4], window[3]),
            tl.where(moves, window[5], window[4]),
            tl.where(moves, newest, window[5]),
        )
        even = tl.zeros([LANES], tl.float32)
        odd = even
        for tap in tl.static_range(6):
            even += up_even[tap] * window[tap]
            odd += up_odd[tap] * window[tap]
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
        is_own = (target >= run_start) & (target < samples)
        tl.store(output + offset + target * CHANNELS, finished, is_own)
        if summed is not None:
            ahead = time + 2  # The newest input is from this time, or else it is the row's last.
            is_own = (ahead < run_start + RUN) & (ahead < samples)
            tl.store(summed + offset + ahead * CHANNELS, newest, is_own)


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
    length_unit: int,
    dtype: torch.dtype,
    bias: Tensor | None,
    residual: Tensor | None,
    keeps_sum: bool,
) -> list[Tensor]:
    """Activates the sum of `x`, `bias` and `residual` in float32, and gives the result as `dtype`.

    `lengths` count in units of `length_unit` samples. With `keeps_sum` it gives that sum too, which is right
    as far as each row's length.
    """
    batch, channels, samples = x.shape
    outputs = _results(x, dtype, keeps_sum)
    run_samples, lanes = RUN_SAMPLES, LANES
    if tiles.are_large():
        run_samples, lanes = 2, min(triton.next_power_of_2(triton.cdiv(samples, 2) * channels), 1 << 20)
    programs = triton.cdiv(triton.cdiv(samples, run_samples) * channels, lanes)
    kernel[programs, batch](
        x.transpose(1, 2).contiguous(),
        bias,
        None if residual is None else residual.transpose(1, 2).contiguous(),
        outputs[0],
        outputs[1] if keeps_sum else None,
        frequency,
        gain,
        up_even,
        up_odd,
        down_even,
        down_odd,
        lengths,
        samples,
        LENGTH_UNIT=length_unit,
        CHANNELS=channels,
        RUN=run_samples,
        LANES=lanes,
    )
    return outputs


@run.register_fake
def _describe(x: Tensor, *others: Any) -> list[Tensor]:
    *_, dtype, _, _, keeps_sum = others
    return _results(x, dtype, keeps_sum)


def _results(x: Tensor, dtype: torch.dtype, keeps_sum: bool) -> list[Tensor]:
    _, channels, samples = x.shape
    channels_last = (samples * channels, 1, channels)
    types = [dtype, torch.float32] if keeps_sum else [dtype]
    return [x.new_empty_strided(x.shape, channels_last, dtype=each) for each in types]
