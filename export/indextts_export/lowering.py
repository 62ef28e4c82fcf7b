"""Swaps a network's attention, sorting and activations for the forms that each engine runs best."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .networks.attention import CachedAttention, FullAttention, Rotary, join_heads, split_heads
from .networks.bigvgan import SmoothSnake, smooth_snake
from .networks.sampler import Rank
from .target import Target

Lowering = Mapping[type[nn.Module], Callable[[Any], nn.Module]]
HIDDEN = -3e4
TENSORRT_TOP_K = 3072  # It allows no K above 3840.


class TiledAttention(FullAttention):
    """Unlike the standard operator on a CPU, this never holds all scores: 12 GB for the longest segment."""

    def forward(self, query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None = None) -> Tensor:
        return torch.onnx.ops.symbolic(
            "com.microsoft::MultiHeadAttention",
            (query, key, value) if visible is None else (query, key, value, None, visible.int()),
            {"num_heads": self.heads, "mask_filter_value": -torch.inf},
            dtype=query.dtype,
            shape=query.shape,
            version=1,
        )


class FullMaskAttention(FullAttention):
    """The standard operator wants a mask with a row for each query. A boolean one crashes TensorRT-RTX."""

    def forward(self, query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None = None) -> Tensor:
        query, key, value = (split_heads(x, self.heads) for x in (query, key, value))
        mask = None
        if visible is not None:
            mask = torch.where(visible, 0.0, HIDDEN).to(query.dtype)
            mask = mask[:, None, None].expand(-1, -1, query.shape[2], -1)
        return join_heads(F.scaled_dot_product_attention(query, key, value, mask))


class ScatterAttention(CachedAttention):
    """Writes with TensorScatter, whose output TensorRT requires to be its input's memory."""

    def write(self, cache: Tensor, new: Tensor, start: Tensor) -> Tensor:
        return torch.onnx.ops.symbolic(
            "::TensorScatter",
            (cache, new, start.long()),
            {"axis": -2, "mode": "linear"},
            dtype=cache.dtype,
            shape=cache.shape,
            version=24,
        )


class GroupQueryAttention(ScatterAttention):
    """ONNX Runtime's operator appends to a bound cache in place, and reads only each sequence's length."""

    def forward(
        self, qkv: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, span: Tensor
    ) -> tuple[Tensor, ...]:
        if keys.shape[3] % 8:  # It refuses any other head size.
            return super().forward(qkv, keys, values, lengths, span)
        batch, rows, width = qkv.shape
        longest = torch.scalar_tensor(span.shape[0], dtype=torch.int32)  # From a shape, so it is on the host.
        outputs = torch.onnx.ops.symbolic_multi_out(
            "com.microsoft::GroupQueryAttention",
            (qkv, None, None, keys, values, lengths - 1, longest),
            {"num_heads": self.heads, "kv_num_heads": self.heads},
            dtypes=[qkv.dtype] * 3,
            shapes=[(batch, rows, width // 3), keys.shape, values.shape],
            version=1,
        )
        return tuple(outputs)


class FusedRotary(Rotary):
    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        return torch.onnx.ops.rotary_embedding(x, cos, sin, interleaved=True, num_heads=self.heads)


class RankInRounds(nn.Module):
    def forward(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        values, indices = [], []
        for done in range(0, scores.shape[1], TENSORRT_TOP_K):
            best = scores.topk(min(TENSORRT_TOP_K, scores.shape[1] - done))
            values.append(best.values)
            indices.append(best.indices)
            scores = scores.scatter(1, best.indices, -torch.inf)
        return torch.cat(values, dim=1), torch.cat(indices, dim=1)


class FoldedSnake(nn.Module):
    """Computes the activation's constants once, and not at each run."""

    is_repeated = True

    def __init__(self, plain: SmoothSnake) -> None:
        super().__init__()
        self.constants = nn.ParameterList(x.contiguous() for x in plain.constants()).requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        return smooth_snake(x, *self.constants)


TORCH: Lowering = {SmoothSnake: FoldedSnake}
STANDARD_ONNX: Lowering = {
    **TORCH,
    FullAttention: lambda plain: FullMaskAttention(plain.heads),
    CachedAttention: lambda plain: ScatterAttention(plain.heads),
    Rotary: lambda plain: FusedRotary(plain.heads),
}
TENSORRT: Lowering = {**STANDARD_ONNX, Rank: lambda _: RankInRounds()}
ONNX_RUNTIME: Lowering = {
    **STANDARD_ONNX,
    FullAttention: lambda plain: TiledAttention(plain.heads),
    CachedAttention: lambda plain: GroupQueryAttention(plain.heads),
}


def lowering_for(target: Target) -> Lowering:
    if (target.engine, target.precision, target.device) == ("onnxruntime", "float32", "cuda"):
        return STANDARD_ONNX  # On a GPU, GroupQueryAttention has no float32 kernel.
    return {"onnxruntime": ONNX_RUNTIME, "tensorrt": TENSORRT, "torch": TORCH}[target.engine]


def lower(network: nn.Module, lowering: Lowering) -> nn.Module:
    """A copy of the network with modules replaced. It shares the weights of the others."""
    for kind, replace in lowering.items():
        if isinstance(network, kind):
            return replace(network).eval()
    return map_children(network, lambda child: lower(child, lowering))


def map_children(network: nn.Module, change: Callable[[nn.Module], nn.Module]) -> nn.Module:
    twin = copy.copy(network)
    twin._modules = {name: change(child) for name, child in network.named_children()}
    return twin
