"""Defines attention in the forms that ONNX Runtime and TensorRT run best.

Trained weights give scores past the range of float16. So every form keeps its scores in float32, whatever
type its inputs have, and none masks a key with a number that a score could outweigh.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from indextts_runtime.kernels.operators import join_heads, split_heads

from ..cpu_kernels import DOMAIN
from ..networks.attention import LOWEST_SCORE, CachedAttention, FullAttention

ALIGNMENT = 8  # Fused kernels load this many elements at a time.
# This placeholder operator gives its first input for a batch of requests, and its second for a single one.
# `branch_on_batch_size` turns it into an If.
IF_BATCH = "IfBatch"


class TensorRtAttention(FullAttention):
    """Computes attention with ONNX's standard operator, which TensorRT fuses.

    TensorRT takes the casts to float32 into that kernel, which would otherwise accumulate in float16.
    """

    def forward(self, query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None = None) -> Tensor:
        if visible is not None:
            # The kernel adds -inf to masked scores, and a first tile that is all masked could make its
            # running softmax NaN. The keys' order does not matter, so the padding goes last.
            key, value, visible = (x.flip(1) for x in (key, value, visible))
        return _standard_attention(query, key, value, visible, self.heads)


class MultiHeadAttention(FullAttention):
    """Computes attention with ONNX Runtime's own operator.

    Without a mask, that operator never holds all the scores, which are 12 GB for the longest segment. So a
    request that runs alone, and is therefore never padded, takes a branch with no mask.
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


class KernelAttention(FullAttention):
    """Calls our CPU kernel, which skips the keys that are not visible."""

    def forward(self, query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None = None) -> Tensor:
        if visible is None:
            visible = key.new_ones(key.shape[:2], dtype=torch.bool)
        return torch.onnx.ops.symbolic(
            f"{DOMAIN}::Attention",
            (query, key, value, visible, torch.full((1,), self.heads, dtype=torch.int32)),
            dtype=query.dtype,
            shape=query.shape,
            version=1,
        )


class CudaMultiHeadAttention(MultiHeadAttention):
    """Uses ONNX Runtime's operator only where it has a fused kernel on a GPU.

    Elsewhere that operator would store the scores in its inputs' type, in which they could overflow.
    """

    def unmasked(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if query.shape[2] // self.heads % ALIGNMENT:
            return _standard_attention(query, key, value, None, self.heads)
        return super().unmasked(query, key, value)

    def masked(self, query: Tensor, key: Tensor, value: Tensor, visible: Tensor) -> Tensor:
        """Pads the keys to the alignment at which the standard operator has a fused kernel for a mask."""
        extra = ALIGNMENT - key.shape[1] % ALIGNMENT
        key, value = (F.pad(x, (0, 0, 0, extra)) for x in (key, value))
        return _standard_attention(query, key, value, F.pad(visible, (0, extra)), self.heads)


def _standard_attention(
    query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None, heads: int
) -> Tensor:
    """Calls ONNX's own operator in float32. The mask is boolean, as no other always builds in TensorRT."""
    size = query.shape[2] // heads
    parts = [split_heads(x, heads) for x in (query, key, value)]
    if size % ALIGNMENT:  # TensorRT-RTX cannot build a boolean mask with such heads.
        parts = [F.pad(x, (0, -size % ALIGNMENT)) for x in parts]
    inputs = [x.float() for x in parts]
    if visible is not None:  # ONNX Runtime wants the mask repeated for each query.
        inputs.append(visible[:, None, None].expand(-1, -1, query.shape[1], -1))
    attended = torch.onnx.ops.symbolic(
        "::Attention", inputs, {"scale": size**-0.5}, dtype=torch.float32, shape=parts[0].shape, version=24
    )
    return join_heads(attended.to(query.dtype)[..., :size])


def _attend(query: Tensor, keys: Tensor, values: Tensor, visible: Tensor) -> Tensor:
    """Attends to a KV cache with plain products.

    In a decode step, TensorRT fuses those with the slices and the casts into a kernel that reads the cache
    where it lies. For the Attention operator it would copy the slices first.
    """
    scores = query.float() @ keys.transpose(2, 3) * query.shape[3] ** -0.5
    weights = torch.where(visible, scores, LOWEST_SCORE).softmax(-1)
    return join_heads((weights @ values).to(query.dtype))


class ReadOnlyAttention(CachedAttention):
    """Attends to the KV cache and to the new keys and values, which it gives to the caller to append."""

    def forward(
        self, qkv: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, span: Tensor
    ) -> tuple[Tensor, ...]:
        query, key, value = (split_heads(x, self.heads) for x in qkv.chunk(3, dim=-1))
        batch, count, _ = qkv.shape
        is_cached = span < (lengths - count)[:, None, None, None]
        new = torch.arange(count, dtype=lengths.dtype)
        is_earlier = new <= new[:, None]
        visible = torch.cat([is_cached.expand(-1, 1, count, -1), is_earlier.expand(batch, 1, -1, -1)], dim=3)
        all_keys, all_values = (
            torch.cat([cache.narrow(2, 0, span.shape[0]).float(), own.float()], dim=2)
            for cache, own in [(keys, key), (values, value)]
        )
        return _attend(query, all_keys, all_values, visible), key.contiguous(), value.contiguous()


class ScatterAttention(CachedAttention):
    """Writes the KV cache with TensorScatter, whose output TensorRT requires to be its input's memory.

    TensorRT allows that only in a cache whose slots have a fixed size.
    """

    def forward(
        self, qkv: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, span: Tensor
    ) -> tuple[Tensor, ...]:
        query, key, value = (split_heads(x, self.heads) for x in qkv.chunk(3, dim=-1))
        start = lengths - qkv.shape[1]
        keys = self.write(keys, key, start)
        values = self.write(values, value, start)
        read_keys, read_values = (cache.narrow(2, 0, span.shape[0]).float() for cache in (keys, values))
        positions = start[:, None] + torch.arange(qkv.shape[1], dtype=start.dtype)
        return _attend(query, read_keys, read_values, span <= positions[:, None, :, None]), keys, values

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
    """Uses ONNX Runtime's operator, which appends to the KV cache in place and reads only its used part."""

    def has_kernel(self, cache: Tensor) -> bool:
        return cache.shape[3] % ALIGNMENT == 0

    def forward(
        self, qkv: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, span: Tensor
    ) -> tuple[Tensor, ...]:
        if not self.has_kernel(keys):
            return super().forward(qkv, keys, values, lengths, span)
        batch, new_positions, width = qkv.shape
        # This value comes from a shape, so that it is on the host.
        longest = torch.scalar_tensor(span.shape[0], dtype=torch.int32)
        outputs = torch.onnx.ops.symbolic_multi_out(
            "com.microsoft::GroupQueryAttention",
            (qkv, None, None, keys, values, lengths - 1, longest),
            {"num_heads": self.heads, "kv_num_heads": self.heads},
            dtypes=[qkv.dtype] * 3,
            shapes=[(batch, new_positions, width // 3), keys.shape, values.shape],
            version=1,
        )
        return tuple(outputs)


class CudaGroupQueryAttention(GroupQueryAttention):
    """Uses ONNX Runtime's operator only in half precision, because it has no float32 kernel on a GPU."""

    def has_kernel(self, cache: Tensor) -> bool:
        return cache.dtype != torch.float32 and super().has_kernel(cache)
