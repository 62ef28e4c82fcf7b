"""Half precision, for the weights and products alone.

Everything between them stays float32: residual sums, norms, softmax outside fused attention, the rotary
angles, BigVGAN's periodic activation, the solver's state and the sampler. So none of those can overflow.
"""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from .lowering import lower
from .networks.attention import CachedAttention, FullAttention
from .networks.conditioner import Subsampling

PRODUCTS = (
    Subsampling,
    nn.Linear,
    nn.Conv1d,
    nn.ConvTranspose1d,
    nn.Embedding,
    FullAttention,
    CachedAttention,
)


def narrow(network: nn.Module, precision: str, imitate: bool = False) -> nn.Module:
    """With `imitate`, values are rounded the same way but computed in float32, which any CPU does quickly."""
    if precision == "float32":
        return network
    dtype = getattr(torch, precision)

    def round_down(x: Any) -> Any:
        if not isinstance(x, Tensor) or x.dtype != torch.float32:
            return x
        if imitate:  # A cache is updated in place, so it must remain the same tensor.
            return x if x.ndim == 4 else x.to(dtype).float()
        return x.to(dtype)

    def widen(module: nn.Module, inputs: Any, result: Any) -> Any:
        if isinstance(result, tuple):  # The rest is the cache, which stays narrow.
            return round_down(result[0]).float(), *result[1:]
        return round_down(result).float()

    def convert(module: nn.Module) -> nn.Module:
        twin = copy.deepcopy(module).to(dtype)
        twin.register_forward_pre_hook(lambda _, inputs: tuple(map(round_down, inputs)))
        twin.register_forward_hook(widen)
        return twin.float() if imitate else twin

    # ONNX Runtime has no bfloat16 kernel for a transposed convolution.
    kinds = [kind for kind in PRODUCTS if (kind, dtype) != (nn.ConvTranspose1d, torch.bfloat16)]
    return lower(network, dict.fromkeys(kinds, convert))
