"""Defines linear layers with 8-bit weights, for ONNX Runtime on a CPU.

Activations are quantised at run time with scales of their own position, never of the whole tensor. So a
request's result does not depend on its neighbours, and one large value does not drown the rest.

With `simulate`, a layer rounds its values in the same way but computes with torch, so it runs untraced.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

BLOCK = 64
INT8_MAX = 127
PER_CHANNEL_WEIGHT_MAX = 64  # With larger weights, AVX2's 16-bit sums overflow.
ZERO_POINT = 128  # This unsigned byte stands for zero.
TINY = 1e-12  # This keeps a vector of zeros from being divided by zero.


def quantize(x: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    """Returns whole numbers up to `largest`, and a scale for each vector along the last axis."""
    scales = (x.abs().amax(-1, keepdim=True) + TINY) / largest
    return (x / scales).round(), scales


def _round_to_int8(x: Tensor) -> Tensor:
    whole_numbers, scales = quantize(x, INT8_MAX)
    return whole_numbers * scales


def _frozen(tensor: Tensor) -> nn.Parameter:
    return nn.Parameter(tensor.contiguous(), requires_grad=False)


def _split_into_blocks(x: Tensor) -> Tensor:
    return F.pad(x, (0, -x.shape[-1] % BLOCK)).unflatten(-1, (-1, BLOCK))


class BlockwiseLinear(nn.Module):
    """Gives each block of input channels its own scale, which confines an outlier to its block.

    This form suits the stages whose speed is limited by memory.
    """

    def __init__(self, plain: nn.Linear, simulate: bool) -> None:
        super().__init__()
        weight, scales = quantize(_split_into_blocks(plain.weight.contiguous()), INT8_MAX)
        if simulate:
            self.weight = _frozen((weight * scales).flatten(1))
        else:
            self.weight = _frozen((weight + ZERO_POINT).to(torch.uint8))
        self.scales = _frozen(scales[..., 0])
        self.bias = plain.bias
        self.simulate = simulate

    def forward(self, x: Tensor) -> Tensor:
        if self.simulate:
            return F.linear(_round_to_int8(_split_into_blocks(x)).flatten(-2), self.weight, self.bias)
        width = self.weight.shape[0]
        product = torch.onnx.ops.symbolic(
            "com.microsoft::MatMulNBits",
            (x, self.weight, self.scales),
            {"K": int(x.shape[-1]), "N": width, "bits": 8, "block_size": BLOCK, "accuracy_level": 4},
            dtype=x.dtype,
            shape=(*x.shape[:-1], width),
            version=1,
        )
        return product if self.bias is None else product + self.bias


class PerChannelLinear(nn.Module):
    """Gives one scale to each output channel of the weights, and one to each position of the input.

    This is the form that multiplies faster than floats do.
    """

    def __init__(self, plain: nn.Linear, simulate: bool) -> None:
        super().__init__()
        weight, scales = quantize(plain.weight, PER_CHANNEL_WEIGHT_MAX)
        self.weight = _frozen(weight.T.to(torch.int8))
        self.scales = _frozen(scales[:, 0])
        self.step = _frozen(torch.tensor(1 / INT8_MAX))
        self.zero = _frozen(torch.tensor(ZERO_POINT, dtype=torch.uint8))
        self.bias = plain.bias
        self.simulate = simulate

    def forward(self, x: Tensor) -> Tensor:
        if self.simulate:
            return F.linear(_round_to_int8(x), (self.weight * self.scales).T, self.bias)
        peaks = x.abs().amax(-1, keepdim=True) + TINY
        quantized = torch.onnx.ops.symbolic(
            "::QuantizeLinear",
            (x / peaks, self.step, self.zero),
            dtype=torch.uint8,
            shape=x.shape,
            version=24,
        )
        product = peaks * torch.onnx.ops.symbolic(
            "com.microsoft::MatMulIntegerToFloat",
            (quantized, self.weight, self.step, self.scales, self.zero),
            dtype=x.dtype,
            shape=(*x.shape[:-1], self.weight.shape[1]),
            version=1,
        )
        return product if self.bias is None else product + self.bias


# A module names one of these in its `int8_form`, which then applies to the linear layers inside it.
FORMS = {"blockwise": BlockwiseLinear, "per_channel": PerChannelLinear}


def int8_layers(network: nn.Module) -> dict[str, str]:
    """Returns the form of each linear layer that may have 8-bit weights, by the layer's name."""
    module_forms: dict[str, str | None] = {}
    layers = {}
    for name, module in network.named_modules():
        parent = name.rpartition(".")[0]
        form = getattr(module, "int8_form", module_forms.get(parent))
        module_forms[name] = form
        if form and isinstance(module, nn.Linear):
            layers[name] = form
    return layers
