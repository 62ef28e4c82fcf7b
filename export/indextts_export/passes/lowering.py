"""Swaps a network's attention, sorting and activations for the forms that each engine runs best."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from indextts_runtime.kernels.operators import anti_aliased_snake

from ..cpu_kernels import DOMAIN
from ..graphs.target import Target
from ..networks.attention import (
    CachedAttention,
    FullAttention,
    LeftPaddedAttention,
    PagedAttention,
    ResizedAttention,
    Rotary,
)
from ..networks.bigvgan import FILTER_TAPS, AntiAliasedSnake, Trim
from ..networks.sampler import Rank
from .int8_weights import Int8Linear
from .onnx_attention import (
    CudaGroupQueryAttention,
    CudaMultiHeadAttention,
    GroupQueryAttention,
    KernelAttention,
    MultiHeadAttention,
    ReadOnlyAttention,
    ScatterAttention,
    TensorRtAttention,
)

# A lowering maps a class of module to a function that builds the replacement for such a module.
Lowering = Mapping[type[nn.Module], Callable[[Any], nn.Module]]
TENSORRT_TOP_K = 3072  # TensorRT's TopK allows no K above 3840.
PHASE_TAPS = FILTER_TAPS // 2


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
    """Computes the Snake activation's constants once at export. An ONNX graph's rows are never padded."""

    is_repeated = True

    def __init__(self, plain: AntiAliasedSnake) -> None:
        super().__init__()
        self.constants = nn.ParameterList(x.contiguous() for x in plain.constants()).requires_grad_(False)

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        return anti_aliased_snake(x, *self.constants)


class ElementwiseSnake(FoldedSnake):
    """Writes the activation's filters out tap by tap, which TensorRT fuses into a single kernel.

    That kernel computes each sample of the doubled signal again for every output that needs it. With
    convolutions, the activation takes eight kernels, and each passes the whole tensor through memory.
    """

    fits_any_width = True

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        frequency, gain, *filters = self.constants
        up_even, up_odd, down_even, down_odd = (taps[0, 0] for taps in filters)  # All channels share them.
        samples = x.shape[2]
        # The even sample at `time` and the odd one before it come from the same six inputs.
        time = torch.arange(-2, samples + 3, dtype=torch.int32)
        centre = time.clamp(0, samples)
        inputs = [x.index_select(2, (centre + tap - 3).clamp(0, samples - 1)) for tap in range(PHASE_TAPS)]
        even, odd = _weighted_sum(inputs, up_even), _weighted_sum(inputs, up_odd[1:])
        even, odd = (phase + gain * (phase * frequency).sin().square() for phase in (even, odd))
        # The doubled signal's edges repeat: its first sample is even and its last is odd.
        odd = torch.where(time <= 0, even, odd)
        even = torch.where(time >= samples, odd, even)
        evens, odds = ([phase.narrow(2, tap, samples) for tap in range(PHASE_TAPS)] for phase in (even, odd))
        return _weighted_sum(evens, down_even) + _weighted_sum(odds, down_odd)


def _weighted_sum(terms: list[Tensor], weights: Tensor) -> Tensor:
    first, *others = (term * weights[index] for index, term in enumerate(terms))
    return sum(others, start=first)


class KernelSnake(nn.Module):
    """Calls our CPU kernel, which takes channels last, and each filter's taps without the zero among them."""

    def __init__(self, plain: AntiAliasedSnake) -> None:
        super().__init__()
        frequency, gain, up_even, up_odd, down_even, down_odd = plain.constants()
        filters = torch.stack([up_even[0, 0, :-1], up_odd[0, 0, 1:], down_even[0, 0], down_odd[0, 0]])
        self.constants = nn.ParameterList([frequency[:, 0], gain[:, 0], filters]).requires_grad_(False)

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        x = x.transpose(1, 2)
        inputs = (x, *self.constants)
        activated = torch.onnx.ops.symbolic(
            f"{DOMAIN}::Snake", inputs, dtype=x.dtype, shape=x.shape, version=1
        )
        return activated.transpose(1, 2)


class SliceTrim(Trim):
    """Cuts with ONNX's Slice. Tracing cannot follow lengths that depend on values, so it sees no change."""

    def forward(self, x: Tensor, counts: Tensor) -> Tensor:
        start, from_end = counts.long().chunk(2)
        end = torch.where(from_end > 0, -from_end, torch.iinfo(torch.int32).max)
        inputs = (x, start, end, start.new_full((1,), 2))
        return torch.onnx.ops.symbolic("::Slice", inputs, dtype=x.dtype, shape=x.shape, version=24)


class SnakeOperator(FoldedSnake):
    """Stays one node of a torch program, as do the next ones, so that the engine can put a kernel there."""

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        return torch.ops.indextts.anti_aliased_snake(x, *self.constants, lengths)


class LeftPaddedAttentionOperator(LeftPaddedAttention):
    """Calls the flow model's attention as one operator."""

    def forward(self, query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None = None) -> Tensor:
        return torch.ops.indextts.left_padded_attention(query, key, value, visible, self.heads)


class CachedAttentionOperator(CachedAttention):
    """Calls a decoder's attention as one operator."""

    def forward(
        self, qkv: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, span: Tensor
    ) -> tuple[Tensor, ...]:
        return torch.ops.indextts.cached_attention(qkv, keys, values, lengths, span), keys, values


class PagedAttentionOperator(PagedAttention):
    """Calls the talker's attention as one operator."""

    def forward(
        self, qkv: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, span: Tensor, *table: Tensor
    ) -> tuple[Tensor, ...]:
        return torch.ops.indextts.paged_attention(qkv, keys, values, lengths, span, *table), keys, values


class Int8LinearOperator(Int8Linear):
    """Calls a linear layer with 8-bit weights as one operator."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.indextts.int8_linear(x, self.weight, self.scales, self.bias)


TORCH: Lowering = {
    Int8Linear: lambda plain: Int8LinearOperator(plain.weight, plain.scales, plain.bias),
    PagedAttention: lambda plain: PagedAttentionOperator(plain.heads),
    AntiAliasedSnake: SnakeOperator,
    LeftPaddedAttention: lambda plain: LeftPaddedAttentionOperator(plain.heads),
    CachedAttention: lambda plain: CachedAttentionOperator(plain.heads),
}
ONNX: Lowering = {AntiAliasedSnake: FoldedSnake, Rotary: lambda plain: FusedRotary(plain.heads)}
TENSORRT: Lowering = {
    **ONNX,
    AntiAliasedSnake: ElementwiseSnake,
    FullAttention: lambda plain: TensorRtAttention(plain.heads),
    ResizedAttention: lambda plain: ReadOnlyAttention(plain.heads),
    CachedAttention: lambda plain: ScatterAttention(plain.heads),
    Rank: lambda _: RankInRounds(),
}
ONNX_RUNTIME_CPU: Lowering = {
    **ONNX,
    Trim: lambda _: SliceTrim(),
    FullAttention: lambda plain: MultiHeadAttention(plain.heads),
    CachedAttention: lambda plain: GroupQueryAttention(plain.heads),
}
ONNX_RUNTIME_KERNELS: Lowering = {
    **ONNX_RUNTIME_CPU,
    AntiAliasedSnake: KernelSnake,
    FullAttention: lambda plain: KernelAttention(plain.heads),
}
ONNX_RUNTIME_CUDA: Lowering = {
    **ONNX,
    FullAttention: lambda plain: CudaMultiHeadAttention(plain.heads),
    CachedAttention: lambda plain: CudaGroupQueryAttention(plain.heads),
}


def lowering_for(target: Target, cpu_kernels: bool = False) -> Lowering:
    if cpu_kernels:
        return ONNX_RUNTIME_KERNELS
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
