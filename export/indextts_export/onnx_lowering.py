"""Replaces attention with ONNX Runtime's fused operators while a network is exported."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from .networks.attention import CachedAttention, FullAttention, Rotary
from .networks.bigvgan import SmoothSnake, smooth_snake

Lowering = Mapping[type[nn.Module], Callable[[Any], nn.Module]]


class TiledAttention(nn.Module):
    """Unlike the standard operator, this never holds all the scores: 12 GB for the longest segment."""

    def __init__(self, plain: FullAttention) -> None:
        super().__init__()
        self.heads = plain.heads

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return torch.onnx.ops.symbolic(
            "com.microsoft::MultiHeadAttention",
            (query, key, value),
            {"num_heads": self.heads},
            dtype=query.dtype,
            shape=query.shape,
            version=1,
        )


class InPlaceAttention(nn.Module):
    """GroupQueryAttention appends to a bound cache in place, and reads only each sequence's own length."""

    def __init__(self, plain: CachedAttention) -> None:
        super().__init__()
        self.heads = plain.heads

    def forward(self, qkv: Tensor, keys: Tensor, values: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
        batch, rows, width = qkv.shape
        outputs = torch.onnx.ops.symbolic_multi_out(
            "com.microsoft::GroupQueryAttention",
            (qkv, None, None, keys, values, lengths - 1, lengths.max()),
            {"num_heads": self.heads, "kv_num_heads": self.heads},
            dtypes=[qkv.dtype] * 3,
            shapes=[(batch, rows, width // 3), keys.shape, values.shape],
            version=1,
        )
        return tuple(outputs)


class FusedRotary(nn.Module):
    def __init__(self, plain: Rotary) -> None:
        super().__init__()
        self.heads = plain.heads

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        return torch.onnx.ops.rotary_embedding(x, cos, sin, interleaved=True, num_heads=self.heads)


class FoldedSnake(nn.Module):
    """Computes the activation's constants ahead of tracing, which halves BigVGAN's export time."""

    def __init__(self, plain: SmoothSnake) -> None:
        super().__init__()
        self.constants = nn.ParameterList(x.contiguous() for x in plain.constants()).requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        return smooth_snake(x, *self.constants)


ONNX_RUNTIME: Lowering = {
    FullAttention: TiledAttention,
    CachedAttention: InPlaceAttention,
    Rotary: FusedRotary,
    SmoothSnake: FoldedSnake,
}


def lower(network: nn.Module, lowering: Lowering) -> nn.Module:
    """A copy of the network with modules replaced. It shares the weights."""
    if type(network) in lowering:
        return lowering[type(network)](network).eval()
    twin = copy.copy(network)
    twin._modules = {name: lower(child, lowering) for name, child in network.named_children()}
    return twin
