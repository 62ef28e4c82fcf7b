"""Attention in the forms that ONNX Runtime and TensorRT run best.

Trained weights give scores past the range of float16. So every form keeps its scores in float32, whatever
type its inputs have, and none hides a key with a number that a score could outweigh.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..networks.attention import LOWEST_SCORE, CachedAttention, FullAttention, join_heads, split_heads

ALIGNMENT = 8  # Fused kernels load this many elements at a time.
# Gives its first input for a batch of requests, and its second for one. `write_onnx` makes it an If.
IF_BATCH = "IfBatch"


class TensorRtAttention(FullAttention):
    """TensorRT takes the casts to float32 into its fused kernel, which would else accumulate in float16."""

    def forward(self, query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None = None) -> Tensor:
        if visible is not None:
            # The kernel adds -inf to hidden scores, and a first tile with no others could make its running
            # softmax NaN. The keys' order does not matter, so the padding goes last.
            key, value, visible = (x.flip(1) for x in (key, value, visible))
        return _standard_attention(query, key, value, visible, self.heads)


class MultiHeadAttention(FullAttention):
    """ONNX Runtime's own operator. Without a mask it never holds all scores: 12 GB for the longest segment.

    A mask turns that off, so a request alone, which is never padded, goes without.
    """

    def forward(self, query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None = None) -> Tensor:
        alone = self.unmasked(query, key, value)
        if visible is None:
            return alone
        choices = (self.masked(query, key, value, visible), alone)
        return torch.onnx.ops.symbolic(
            f"indextts::{IF_BATCH}", choices, dtype=query.dtype, shape=query.shape, version=1
        )

    def unmasked(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return self._operator(query, key, value)

    def masked(self, query: Tensor, key: Tensor, value: Tensor, visible: Tensor) -> Tensor:
        return self._operator(query, key, value, None, visible.int())

    def _operator(self, query: Tensor, *others: Tensor | None) -> Tensor:
        return torch.onnx.ops.symbolic(
            "com.microsoft::MultiHeadAttention",
            (query, *others),
            {"num_heads": self.heads, "mask_filter_value": LOWEST_SCORE},  # The default is only -10,000.
            dtype=query.dtype,
            shape=query.shape,
            version=1,
        )


class CudaMultiHeadAttention(MultiHeadAttention):
    """Where that operator has no fused kernel on a GPU, it stores the scores in its inputs' type."""

    def unmasked(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if query.shape[2] // self.heads % ALIGNMENT:
            return _standard_attention(query, key, value, None, self.heads)
        return super().unmasked(query, key, value)

    def masked(self, query: Tensor, key: Tensor, value: Tensor, visible: Tensor) -> Tensor:
        """The standard operator has a fused kernel for a mask, if the mask's rows are aligned."""
        extra = ALIGNMENT - key.shape[1] % ALIGNMENT
        key, value = (F.pad(x, (0, 0, 0, extra)) for x in (key, value))
        return _standard_attention(query, key, value, F.pad(visible, (0, extra)), self.heads)


def _standard_attention(
    query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None, heads: int
) -> Tensor:
    """ONNX's own operator, in float32. The mask is boolean, as no other builds in every case in TensorRT."""
    size = query.shape[2] // heads
    parts = [split_heads(x, heads) for x in (query, key, value)]
    if size % ALIGNMENT:  # TensorRT-RTX cannot build a boolean mask with such heads.
        parts = [F.pad(x, (0, -size % ALIGNMENT)) for x in parts]
    inputs = [x.float() for x in parts]
    if visible is not None:  # ONNX Runtime wants a row for each query.
        inputs.append(visible[:, None, None].expand(-1, -1, query.shape[1], -1))
    attended = torch.onnx.ops.symbolic(
        "::Attention", inputs, {"scale": size**-0.5}, dtype=torch.float32, shape=parts[0].shape, version=24
    )
    return join_heads(attended.to(query.dtype)[..., :size])


class ScatterAttention(CachedAttention):
    """Writes with TensorScatter, whose output TensorRT requires to be its input's memory.

    It reads with plain products. For one row, TensorRT fuses those with the slices and the casts into a
    kernel that reads the cache where it lies. For the Attention operator it would copy the slices first.
    """

    def forward(
        self, qkv: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, span: Tensor
    ) -> tuple[Tensor, ...]:
        query, key, value = (split_heads(x, self.heads) for x in qkv.chunk(3, dim=-1))
        start = lengths - qkv.shape[1]
        keys, values = self.write(keys, key, start), self.write(values, value, start)
        read_keys, read_values = (cache.narrow(2, 0, span.shape[0]).float() for cache in (keys, values))
        positions = start[:, None] + torch.arange(qkv.shape[1], dtype=start.dtype)
        scores = query.float() @ read_keys.transpose(2, 3) * query.shape[3] ** -0.5
        weights = torch.where(span <= positions[:, None, :, None], scores, LOWEST_SCORE).softmax(-1)
        return join_heads((weights @ read_values).to(qkv.dtype)), keys, values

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

    def has_kernel(self, cache: Tensor) -> bool:
        return cache.shape[3] % ALIGNMENT == 0

    def forward(
        self, qkv: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, span: Tensor
    ) -> tuple[Tensor, ...]:
        if not self.has_kernel(keys):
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


class CudaGroupQueryAttention(GroupQueryAttention):
    def has_kernel(self, cache: Tensor) -> bool:
        return cache.dtype != torch.float32 and super().has_kernel(cache)
