"""Casts layers to half precision, which is used only for weights and the products with them.

Everything between them stays float32: residual sums, norms, softmax outside fused attention, the rotary
angles, BigVGAN's periodic activation, the solver's state and the sampler. So none of those can overflow.
"""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from ..networks.attention import CachedAttention, FullAttention
from ..networks.conditioner import Subsampling
from .int8_weights import Int8Linear

PRODUCTS = (
    Subsampling,
    nn.Linear,
    Int8Linear,
    nn.Conv1d,
    nn.ConvTranspose1d,
    nn.Embedding,
    FullAttention,
    CachedAttention,
)


def product_layers(network: nn.Module, precision: str = "float16") -> dict[str, nn.Module]:
    """Returns the layers that can run in this half precision, by name. None of them is inside another."""
    layers: dict[str, nn.Module] = {}
    for name, module in network.named_modules():
        # ONNX Runtime has no bfloat16 kernel for a transposed convolution.
        has_kernel = precision != "bfloat16" or not isinstance(module, nn.ConvTranspose1d)
        parent = name.rpartition(".")[0]
        if isinstance(module, PRODUCTS) and has_kernel and parent not in layers:
            layers[name] = module
    return layers


def cast_to_half(layer: nn.Module, precision: str, simulate: bool = False) -> nn.Module:
    """Returns a copy of the layer that takes and gives float32, and computes in half precision.

    With `simulate`, values are rounded the same way but computed in float32, which any CPU does quickly.
    """
    dtype = getattr(torch, precision)

    def round_to_half(x: Any) -> Any:
        if not isinstance(x, Tensor) or x.dtype != torch.float32:
            return x
        return x.to(dtype).float() if simulate else x.to(dtype)

    def round_inputs(module: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        if isinstance(module, CachedAttention):  # Its KV cache is updated in place, so it must not be copied.
            return round_to_half(inputs[0]), *inputs[1:]
        return tuple(map(round_to_half, inputs))

    def output_to_float32(module: nn.Module, inputs: Any, result: Any) -> Any:
        if isinstance(result, tuple):  # The rest is the KV cache, which stays in half precision.
            return round_to_half(result[0]).float(), *result[1:]
        return round_to_half(result).float()

    copied = copy.deepcopy(layer).to(dtype)
    copied.register_forward_pre_hook(round_inputs)
    copied.register_forward_hook(output_to_float32)
    if not simulate:
        return copied
    for inner in copied.children():
        inner.register_forward_hook(output_to_float32)
    return copied.float()
