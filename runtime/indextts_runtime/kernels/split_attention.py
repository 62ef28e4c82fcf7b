"""Launches the kernel of `paged_attention` with several programs for each head, where the batch is small.

One sequence's 20 heads would otherwise leave most of a large card idle.
"""

from functools import cache

import torch
from torch import Tensor

from .operators import NAMESPACE, like_query
from .paged_attention import attend
from .tiles import MOST_SPLIT_PROGRAMS, attention_splits


@cache
def _arrivals(device: torch.device) -> Tensor:
    """Returns a counter for each head. The kernel leaves them at zero, and its launches take turns."""
    return torch.zeros(MOST_SPLIT_PROGRAMS, dtype=torch.int32, device=device)


@torch.library.custom_op(f"{NAMESPACE}::split_attention_kernel", mutates_args=("keys", "values"))
def run(
    qkv: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, span: Tensor, page_table: Tensor
) -> Tensor:
    splits = attention_splits(len(qkv), heads=keys.shape[2])
    return attend(qkv, keys, values, lengths, span, page_table, splits, _arrivals(qkv.device))


run.register_fake(like_query)
