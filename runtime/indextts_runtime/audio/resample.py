"""Converts sample rates. The encoders notice which filter is used, so each step uses the official one."""

import math
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .features import ENCODER_RATE, SAMPLE_RATE

ZERO_CROSSINGS = 6
ROLL_OFF = 0.99
# The sinc filter turns each block of `BLOCK_IN` samples into `BLOCK_OUT` samples. It also reads
# `HALF_WIDTH` samples on either side of the block.
BLOCK_IN = SAMPLE_RATE // math.gcd(SAMPLE_RATE, ENCODER_RATE)
BLOCK_OUT = ENCODER_RATE // math.gcd(SAMPLE_RATE, ENCODER_RATE)
HALF_WIDTH = math.ceil(ZERO_CROSSINGS * BLOCK_IN / (BLOCK_OUT * ROLL_OFF))


def resample(samples: np.ndarray, rate: int, target: int) -> np.ndarray:
    """Uses torchaudio's filter from the model's rate to the encoders', and librosa's for other rates."""
    if rate == target:
        return samples
    length = math.ceil(len(samples) * target / rate)
    if (rate, target) == (SAMPLE_RATE, ENCODER_RATE):
        padded = np.pad(samples, (HALF_WIDTH, HALF_WIDTH + BLOCK_IN))
        windows = sliding_window_view(padded, 2 * HALF_WIDTH + BLOCK_IN)[::BLOCK_IN]
        result = (windows @ _sinc_filters()).ravel()
    else:
        import soxr  # It is imported here, because the GPU check runs where it is not installed.

        result = soxr.resample(samples, rate, target, quality="HQ")
    return np.pad(result[:length], (0, max(0, length - len(result)))).astype(np.float32)


@cache
def _sinc_filters() -> np.ndarray:
    """Returns one block's weights, [input samples, output samples]: a sinc under a Hann window."""
    cutoff = BLOCK_OUT * ROLL_OFF
    # torchaudio rounds the output times to float32, and that shows in the encoders' outputs.
    output_times = np.arange(BLOCK_OUT, dtype=np.float32) / np.float32(BLOCK_OUT)
    input_times = np.arange(-HALF_WIDTH, HALF_WIDTH + BLOCK_IN)[:, None] / BLOCK_IN
    distance = np.clip((input_times - output_times) * cutoff, -ZERO_CROSSINGS, ZERO_CROSSINGS)
    return np.sinc(distance) * np.cos(distance * np.pi / ZERO_CROSSINGS / 2) ** 2 * cutoff / BLOCK_IN
