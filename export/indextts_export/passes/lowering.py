"""Swaps a network's attention, sorting and activations for the forms that each engine runs best."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from ..graphs.target import Target
from ..networks.attention import CachedAttention, FullAttention, Rotary
from ..networks.bigvgan import AntiAliasedSnake, anti_aliased_snake
from ..networks.sampler import Rank
from .onnx_attention import (
    CudaGroupQueryAttention,
    CudaMultiHeadAttention,
    GroupQueryAttention,
    MultiHeadAttention,
    ScatterAttention,
    TensorRtAttention,
)

# A lowering maps a class of module to a function that builds the replacement for such a module.
Lowering = Mapping[type[nn.Module], Callable[[Any], nn.Module]]
TENSORRT_TOP_K = 3072  # TensorRT's TopK allows no K above 3840.


class FusedRotary(Rotary):
    """Applies rotary position embeddings with ONNX's own operator."""

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        return torch.onnx.ops.rotary_embedding(x, cos, sin, interleaved=True, num_heads=self.heads)


class RankInRounds(nn.Module):
    """Sorts scores with several rounds of top-k, because TensorRT cannot sort so many at once."""

    def forward(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        values, indices = [], []
        for done in range(0, scores.shape[1], TENSORRT_TOP_K):
            best = scores.topk(min(TENSORRT_TOP_K, scores.shape[1] - done))
            values.append(best.values)
            indices.append(best.indices)
            scores = scores.scatter(1, best.indices, -torch.inf)
        return torch.cat(values, dim=1), torch.cat(indices, dim=1)


class FoldedSnake(nn.Module):
    """Computes the Snake activation's constants once at export, and not at each run."""

    is_repeated = True

    def __init__(self, plain: AntiAliasedSnake) -> None:
        super().__init__()
        self.constants = nn.ParameterList(x.contiguous() for x in plain.constants()).requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        return anti_aliased_snake(x, *self.constants)


TORCH: Lowering = {AntiAliasedSnake: FoldedSnake}
ONNX: Lowering = {**TORCH, Rotary: lambda plain: FusedRotary(plain.heads)}
TENSORRT: Lowering = {
    **ONNX,
    FullAttention: lambda plain: TensorRtAttention(plain.heads),
    CachedAttention: lambda plain: ScatterAttention(plain.heads),
    Rank: lambda _: RankInRounds(),
}
ONNX_RUNTIME_CPU: Lowering = {
    **ONNX,
    FullAttention: lambda plain: MultiHeadAttention(plain.heads),
    CachedAttention: lambda plain: GroupQueryAttention(plain.heads),
}
ONNX_RUNTIME_CUDA: Lowering = {
    **ONNX,
    FullAttention: lambda plain: CudaMultiHeadAttention(plain.heads),
    CachedAttention: lambda plain: CudaGroupQueryAttention(plain.heads),
}


def lowering_for(target: Target) -> Lowering:
    if target.engine == "onnxruntime":
        return ONNX_RUNTIME_CPU if target.device == "cpu" else ONNX_RUNTIME_CUDA
    return {"tensorrt": TENSORRT, "torch": TORCH}[target.engine]


def lower(network: nn.Module, lowering: Lowering) -> nn.Module:
    """Returns a copy of the network with modules replaced. The other modules share their weights with it."""
    for kind, replace in lowering.items():
        if isinstance(network, kind):
            return replace(network).eval()
    return map_children(network, lambda child: lower(child, lowering))


def map_children(network: nn.Module, change: Callable[[nn.Module], nn.Module]) -> nn.Module:
    """Returns a shallow copy of the network in which `change` has been applied to each child."""
    copied = copy.copy(network)
    copied._modules = {name: change(child) for name, child in network.named_children()}
    return copied
