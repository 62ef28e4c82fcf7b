"""Samples each sequence's next token in one kernel, without sorting its logits.

It stands in for the exported `sampler` graph, whose plain form is export's `Sampler`. That network sorts the
tokens and cuts the list three times: by top-k, by top-p and by the draw. This kernel gathers the survivors of
top-k, and compares those in pairs. Where top-k leaves too many, it finds each cut by bisection.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..manifest.specs import FEW_TOKENS
from .top_k import FEW, cut, id_of, keys_of, nucleus, penalised, scratch, survivors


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
    stored: tl.tensor,
    gathered: tl.tensor,
    TOKENS: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    row = tl.program_id(0)
    token = tl.arange(0, TILE)
    exists = token < TOKENS
    scores = tl.load(logits + row * TOKENS + token, exists, 0)
    is_seen, is_allowed = tl.load(seen + row * TOKENS + token, exists, 0), tl.load(allowed + token, exists, 0)
    scores = penalised(scores, is_seen, is_allowed, tl.load(repetition_penalties + row))
    top_k, top_p = tl.maximum(tl.load(top_ks + row), 1), tl.load(top_ps + row)
    temperature, draw = tl.load(temperatures + row), tl.load(draws + row)

    if top_k <= FEW:
        few = survivors(scores, top_k, stored, gathered, TOKENS, TILE)
        _, few_weights, before, stays = nucleus(few, top_k, top_p, temperature)
        is_reached = stays & (before <= draw * tl.sum(tl.where(stays, few_weights, 0)))
        picked = tl.min(tl.where(is_reached, few, tl.max(few)))
    else:
        keys = keys_of(scores, token)
        best = tl.max(keys)
        weights = tl.exp((scores - tl.max(scores)) / temperature)
        worst = tl.min(tl.where(weights > 0, keys, best))
        worst = cut(keys, tl.full([TILE], 1, tl.int32), top_k, worst, best)
        worst = cut(keys, weights, top_p * tl.sum(tl.where(keys >= worst, weights, 0)), worst, best)
        picked = cut(keys, weights, draw * tl.sum(tl.where(keys >= worst, weights, 0)), worst, best)
    tl.store(picks + row, id_of(picked))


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
    tile = max(FEW_TOKENS, triton.next_power_of_2(tokens))
    kernel[(batch,)](
        logits, seen, allowed, *controls, picks, *scratch(logits), TOKENS=tokens, TILE=tile, num_warps=16
    )
    return picks
