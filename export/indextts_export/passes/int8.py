"""Linear layers with 8-bit weights, for ONNX Runtime on a CPU.

Activations are rounded at run time with scales of their own row, never of the whole tensor. So a request's
result does not depend on its neighbours, and one large value does not drown the rest.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

BLOCK = 64
MIDDLE = 128  # The zero of unsigned bytes.
TINY = 1e-12  # Keeps a row of zeros from being divided by zero.


def scaled(x: Tensor, largest: int) -> tuple[Tensor, Tensor]:
    """Whole numbers up to `largest`, and the scale that each row of them needs."""
    scales = (x.abs().amax(-1, keepdim=True) + TINY) / largest
    return (x / scales).round(), scales


def _frozen(tensor: Tensor) -> nn.Parameter:
    return nn.Parameter(tensor.contiguous(), requires_grad=False)


def _blocks(x: Tensor) -> Tensor:
    return F.pad(x, (0, -x.shape[-1] % BLOCK)).unflatten(-1, (-1, BLOCK))


class BlockLinear(nn.Module):
    """Each block of a row has its own scale, which confines an outlier. For stages that memory limits."""

    def __init__(self, plain: nn.Linear, simulate: bool) -> None:
        """With `simulate`, values are rounded the same way but computed by torch."""
        super().__init__()
        weight, scales = scaled(_blocks(plain.weight.contiguous()), 127)
        self.weight = _frozen((weight * scales).flatten(1) if simulate else (weight + MIDDLE).to(torch.uint8))
        self.scales = _frozen(scales[..., 0])
        self.bias, self.simulate = plain.bias, simulate

    def forward(self, x: Tensor) -> Tensor:
        if self.simulate:
            return F.linear(torch.mul(*scaled(_blocks(x), 127)).flatten(-2), self.weight, self.bias)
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


class RowLinear(nn.Module):
    """One scale for each output channel and each row: the form that multiplies faster than floats."""

    def __init__(self, plain: nn.Linear, simulate: bool) -> None:
        super().__init__()
        weight, scales = scaled(plain.weight, 64)  # With larger ones, AVX2's 16-bit sums overflow.
        self.weight, self.scales = _frozen(weight.T.to(torch.int8)), _frozen(scales[:, 0])
        self.step, self.zero = (
            _frozen(torch.tensor(1 / 127)),
            _frozen(torch.tensor(MIDDLE, dtype=torch.uint8)),
        )
        self.bias, self.simulate = plain.bias, simulate

    def forward(self, x: Tensor) -> Tensor:
        if self.simulate:
            return F.linear(torch.mul(*scaled(x, 127)), (self.weight * self.scales).T, self.bias)
        peaks = x.abs().amax(-1, keepdim=True) + TINY
        whole = torch.onnx.ops.symbolic(
            "::QuantizeLinear",
            (x / peaks, self.step, self.zero),
            dtype=torch.uint8,
            shape=x.shape,
            version=24,
        )
        product = peaks * torch.onnx.ops.symbolic(
            "com.microsoft::MatMulIntegerToFloat",
            (whole, self.weight, self.step, self.scales, self.zero),
            dtype=x.dtype,
            shape=(*x.shape[:-1], self.weight.shape[1]),
            version=1,
        )
        return product if self.bias is None else product + self.bias


# A module asks for one of these with its `int8_form`, which holds for the linear layers inside it.
FORMS = {"blocks": BlockLinear, "rows": RowLinear}


def int8_layers(network: nn.Module) -> dict[str, str]:
    """The form of each linear layer that may have 8-bit weights, by the layer's name."""
    forms: dict[str, str | None] = {}
    layers = {}
    for name, module in network.named_modules():
        form = forms[name] = getattr(module, "int8_form", forms.get(name.rpartition(".")[0]))
        if form and isinstance(module, nn.Linear):
            layers[name] = form
    return layers
