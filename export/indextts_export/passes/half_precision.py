"""Half precision, for the weights and products alone.

Everything between them stays float32: residual sums, norms, softmax outside fused attention, the rotary
angles, BigVGAN's periodic activation, the solver's state and the sampler. So none of those can overflow.
"""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from ..networks.attention import CachedAttention, FullAttention
from ..networks.conditioner import Subsampling

PRODUCTS = (
    Subsampling,
    nn.Linear,
    nn.Conv1d,
    nn.ConvTranspose1d,
    nn.Embedding,
    FullAttention,
    CachedAttention,
)


def product_layers(network: nn.Module, precision: str = "float16") -> dict[str, nn.Module]:
    """The layers that can run in this half precision, by name. None of them is inside another."""
    layers: dict[str, nn.Module] = {}
    for name, module in network.named_modules():
        # ONNX Runtime has no bfloat16 kernel for a transposed convolution.
        has_kernel = precision != "bfloat16" or not isinstance(module, nn.ConvTranspose1d)
        if isinstance(module, PRODUCTS) and has_kernel and name.rpartition(".")[0] not in layers:
            layers[name] = module
    return layers


def half_layer(layer: nn.Module, precision: str, simulate: bool = False) -> nn.Module:
    """A copy that takes and gives float32, and computes in half precision.

    With `simulate`, values are rounded the same way but computed in float32, which any CPU does quickly.
    """
    dtype = getattr(torch, precision)

    def round_down(x: Any) -> Any:
        if not isinstance(x, Tensor) or x.dtype != torch.float32:
            return x
        return x.to(dtype).float() if simulate else x.to(dtype)

    def round_inputs(module: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        if isinstance(module, CachedAttention):  # Its cache is updated in place, so it must not be copied.
            return round_down(inputs[0]), *inputs[1:]
        return tuple(map(round_down, inputs))

    def widen_output(module: nn.Module, inputs: Any, result: Any) -> Any:
        if isinstance(result, tuple):  # The rest is the cache, which stays narrow.
            return round_down(result[0]).float(), *result[1:]
        return round_down(result).float()

    twin = copy.deepcopy(layer).to(dtype)
    twin.register_forward_pre_hook(round_inputs)
    twin.register_forward_hook(widen_output)
    if not simulate:
        return twin
    for inner in twin.children():
        inner.register_forward_hook(widen_output)
    return twin.float()
