"""Samples each sequence's next token in one kernel, without sorting its logits.

It stands in for the exported `sampler` graph, whose plain form is export's `Sampler`. That network sorts the
tokens and cuts the list three times: by top-k, by top-p and by the draw. Each cut is the point at which a sum
over the best tokens reaches a target, and this kernel finds that point by bisection.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

# A key holds a token's score in its high bits and its id in these low bits, so no two keys are equal.
ID_BITS = tl.constexpr(20)
ID_MASK = tl.constexpr((1 << 20) - 1)


@triton.jit
def _cut(
    keys: tl.tensor, amounts: tl.tensor, target: tl.tensor, worst: tl.tensor, best: tl.tensor
) -> tl.tensor:
    """Returns the best key at which the amounts, summed from the best key down, reach the target.

    It searches from `worst` to `best`, which are both keys, and returns `worst` if no sum is enough.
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
def kernel(
    logits: tl.tensor,
    seen: tl.tensor,
    allowed: tl.tensor,
    repetition_penalties: tl.tensor,
    temperatures: tl.tensor,
    top_ks: tl.tensor,
    top_ps: tl.tensor,
    draws: tl.tensor,
    picks: tl.tensor,
    TOKENS: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    row = tl.program_id(0)
    token = tl.arange(0, TILE)
    exists = token < TOKENS
    scores = tl.load(logits + row * TOKENS + token, exists, 0)
    penalty = tl.load(repetition_penalties + row)
    repeated = tl.where(scores > 0, tl.div_rn(scores, penalty), scores * penalty)
    scores = tl.where(tl.load(seen + row * TOKENS + token, exists, 0), repeated, scores)
    # A NaN, which an idle row may give, must not reach the keys, or the pick might not be a token.
    is_candidate = tl.load(allowed + token, exists, 0) & (scores == scores)
    scores = tl.where(is_candidate, scores, float("-inf"))

    # With its other bits inverted, a negative float sorts as an integer just as it does as a number.
    bits = scores.to(tl.int32, bitcast=True)
    ordered = tl.where(bits < 0, bits ^ 0x7FFFFFFF, bits)
    keys = (ordered.to(tl.int64) << ID_BITS) + (token ^ ID_MASK)  # Of tied tokens, the first is best.
    best = tl.max(keys)
    weights = tl.exp((scores - tl.max(scores)) / tl.load(temperatures + row))
    worst = tl.min(tl.where(weights > 0, keys, best))

    worst = _cut(keys, tl.full([TILE], 1, tl.int32), tl.load(top_ks + row), worst, best)
    total = tl.sum(tl.where(keys >= worst, weights, 0))
    worst = _cut(keys, weights, tl.load(top_ps + row) * total, worst, best)
    total = tl.sum(tl.where(keys >= worst, weights, 0))
    picked = _cut(keys, weights, tl.load(draws + row) * total, worst, best)
    tl.store(picks + row, (picked & ID_MASK) ^ ID_MASK)


def run(
    allowed: Tensor,
    logits: Tensor,
    seen: Tensor,
    repetition_penalty: Tensor,
    temperature: Tensor,
    top_k: Tensor,
    top_p: Tensor,
    draw: Tensor,
) -> Tensor:
    """Takes the tokens that may be sampled, and then the inputs of the `sampler` graph."""
    batch, tokens = logits.shape
    picks = logits.new_empty(batch, dtype=torch.int32)
    controls = repetition_penalty, temperature, top_k, top_p, draw
    tile = triton.next_power_of_2(tokens)
    kernel[(batch,)](logits, seen, allowed, *controls, picks, TOKENS=tokens, TILE=tile, num_warps=16)
    return picks
