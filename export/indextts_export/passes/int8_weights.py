"""Defines a linear layer whose weights alone are 8-bit, for the `torch` engine in half precision.

A decode step's time goes to reading its weights, so its activations stay as they are.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indextts_runtime.kernels.operators import INT8_BLOCK, int8_linear

from .int8 import INT8_MAX


class Int8Linear(nn.Module):
    """Has a scale for each block of input channels, which confines an outlier to its block."""

    weight: Tensor

    def __init__(self, weight: Tensor, scales: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.register_buffer("weight", weight)
        self.scales, self.bias = (nn.Parameter(x, requires_grad=False) for x in (scales, bias))

    def forward(self, x: Tensor) -> Tensor:
        return int8_linear(x, self.weight, self.scales, self.bias)


def with_int8_weights(plain: nn.Linear, precision: str) -> Int8Linear:
    """The scales are float32, but numbers that `precision` has, so that a cast changes no weight."""
    weight = plain.weight.detach().contiguous()
    blocks = F.pad(weight, (0, -plain.in_features % INT8_BLOCK)).unflatten(1, (-1, INT8_BLOCK))
    dtype = getattr(torch, precision)
    rounded = (blocks.abs().amax(2) / INT8_MAX).to(dtype)
    scales = rounded.nextafter(torch.tensor(torch.inf, dtype=dtype)).float()
    return Int8Linear((blocks / scales[:, :, None]).round().to(torch.int8), scales, plain.bias)
