"""Holds what the sampling kernels share: finding a row's best tokens without sorting its scores."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..manifest.specs import FEW_TOKENS

FEW = tl.constexpr(FEW_TOKENS)
# A key holds a token's score in its high bits and its id in these low bits, so no two keys are equal.
ID_BITS = tl.constexpr(20)
ID_MASK = tl.constexpr((1 << 20) - 1)
GATHERED_AT_ONCE = tl.constexpr(4096)
NO_KEY = tl.constexpr(-0x7F800001 << 20)  # This is the worst key with a score of -inf.


@triton.jit
def penalised(scores: tl.tensor, seen: tl.tensor, is_allowed: tl.tensor, penalty: tl.tensor) -> tl.tensor:
    repeated = tl.where(scores > 0, tl.div_rn(scores, penalty), scores * penalty)
    scores = tl.where(seen, repeated, scores)
    # A NaN, which an idle row may give, must not reach the keys, or the pick might not be a token.
    return tl.where(is_allowed & (scores == scores), scores, float("-inf"))


@triton.jit
def _in_order(bits: tl.tensor) -> tl.tensor:
    """With its other bits inverted, a negative float sorts as an integer just as it does as a number."""
    return tl.where(bits < 0, bits ^ 0x7FFFFFFF, bits)


@triton.jit
def keys_of(scores: tl.tensor, ids: tl.tensor) -> tl.tensor:
    """Of tied scores, the one with the lowest id gets the best key."""
    return (_in_order(scores.to(tl.int32, bitcast=True)).to(tl.int64) << ID_BITS) + (ids ^ ID_MASK)


@triton.jit
def score_of(keys: tl.tensor) -> tl.tensor:
    return _in_order((keys >> ID_BITS).to(tl.int32)).to(tl.float32, bitcast=True)


@triton.jit
def id_of(keys: tl.tensor) -> tl.tensor:
    return (keys & ID_MASK) ^ ID_MASK


@triton.jit
def sum_of_better(keys: tl.tensor, amounts: tl.tensor) -> tl.tensor:
    """Gives each of a few keys the sum of the amounts of the better ones, by comparing all pairs."""
    return tl.sum(tl.where(keys[None, :] > keys[:, None], amounts[None, :], 0), 1)


@triton.jit
def ranks_of(keys: tl.tensor) -> tl.tensor:
    return sum_of_better(keys, tl.full([FEW], 1, tl.int32))


@triton.jit
def cut(
    keys: tl.tensor, amounts: tl.tensor, target: tl.tensor, worst: tl.tensor, best: tl.tensor
) -> tl.tensor:
    """Returns the best key at which the amounts, summed from the best key down, reach the target.

    It bisects from `worst` to `best`, which are both keys, and returns `worst` if no sum is enough.
    """
    while worst < best:
        middle = worst + (best - worst + 1) // 2
        is_better = keys >= middle
        # A bound moves to the nearest key, so the search takes few steps however the scores are spread.
        if tl.sum(tl.where(is_better, amounts, 0)) >= target:
            worst = tl.min(tl.where(is_better, keys, best))
        else:
            best = tl.max(tl.where(is_better, worst, keys))
    return worst


@triton.jit
def survivors(
    scores: tl.tensor,
    top_k: tl.tensor,
    stored: tl.tensor,
    gathered: tl.tensor,
    TOKENS: tl.constexpr,
    TILE: tl.constexpr,
) -> tl.tensor:
    """Returns FEW keys in no order, among which are the `top_k` best. It works in the memory of `scratch`.

    Of FEW groups of tokens, `top_k` have a leader at or above some score. So no token below that survives,
    and seldom are there too many above it.
    """
    row, token, few = tl.program_id(0), tl.arange(0, TILE), tl.arange(0, FEW)
    tl.store(stored + row * TOKENS + token, scores, token < TOKENS)
    leaders = tl.max(tl.reshape(scores, [TILE // FEW, FEW]), 0)
    least = tl.min(tl.where(ranks_of(keys_of(leaders, few)) < top_k, leaders, float("inf")))
    worst = keys_of(least, ID_MASK)
    if tl.sum((scores >= least).to(tl.int32)) > FEW:
        keys = keys_of(scores, token)
        worst = cut(keys, tl.full([TILE], 1, tl.int32), top_k, tl.min(keys), tl.max(keys))
    tl.debug_barrier()

    # Numbering the whole row at once would take more registers than a multiprocessor has.
    count = 0
    for start in range(0, TOKENS, GATHERED_AT_ONCE):
        ids = start + tl.arange(0, GATHERED_AT_ONCE)
        some_keys = keys_of(tl.load(stored + row * TOKENS + ids, ids < TOKENS, 0), ids)
        survives = (ids < TOKENS) & (some_keys >= worst)
        places = count + tl.cumsum(survives.to(tl.int32), 0)
        tl.store(gathered + row * FEW + places - 1, some_keys, survives)
        count = tl.max(places)
    tl.debug_barrier()
    return tl.load(gathered + row * FEW + few, few < count, NO_KEY)


def scratch(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Allocates what `survivors` takes as `stored` and `gathered`."""
    return torch.empty_like(logits), logits.new_empty((len(logits), FEW_TOKENS), dtype=torch.int64)


@triton.jit
def nucleus(keys: tl.tensor, top_k: tl.tensor, top_p: tl.tensor, temperature: tl.tensor) -> tuple:
    """Gives each survivor its rank, its weight, the weight of the better ones, and whether top-p keeps it."""
    ranks = ranks_of(keys)
    scores = tl.where(ranks < top_k, score_of(keys), float("-inf"))
    weights = tl.exp((scores - tl.max(scores)) / temperature)
    before = sum_of_better(keys, weights)
    return ranks, weights, before, (before < top_p * tl.sum(weights)) & (weights > 0)
