"""Lists each beam's best next tokens in one kernel, without sorting its logits.

It stands in for the exported `beam_candidates` graph, whose plain form is export's `BeamCandidates`, as long
as top-k leaves at most `FEW_TOKENS`.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..manifest import specs
from .top_k import FEW, id_of, keys_of, nucleus, penalised, ranks_of, score_of, scratch, survivors

DROPPED = tl.constexpr(specs.DROPPED)


@triton.jit(do_not_specialize=["noise_count"])
def kernel(
    logits: tl.tensor,
    seen: tl.tensor,
    allowed: tl.tensor,
    repetition_penalties: tl.tensor,
    temperatures: tl.tensor,
    top_ks: tl.tensor,
    top_ps: tl.tensor,
    noise: tl.tensor,
    listed_codes: tl.tensor,
    listed_scores: tl.tensor,
    listed_keys: tl.tensor,
    stored: tl.tensor,
    gathered: tl.tensor,
    noise_count: tl.tensor,
    TOKENS: tl.constexpr,
    LISTED: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    row = tl.program_id(0)
    token = tl.arange(0, TILE)
    exists = token < TOKENS
    shifted = tl.load(logits + row * TOKENS + token, exists, float("-inf"))
    shifted -= tl.max(shifted)
    log_probabilities = shifted - tl.log(tl.sum(tl.exp(shifted)))
    is_seen, is_allowed = tl.load(seen + row * TOKENS + token, exists, 0), tl.load(allowed + token, exists, 0)
    all_scores = penalised(log_probabilities, is_seen, is_allowed, tl.load(repetition_penalties + row))

    # At least two tokens stay, so that a beam can go on when one of them is the stop token.
    top_k = tl.minimum(tl.maximum(tl.load(top_ks + row), 2), FEW)
    top_p, temperature = tl.load(top_ps + row), tl.load(temperatures + row)
    few = survivors(all_scores, top_k, stored, gathered, TOKENS, TILE)
    ranks, _, _, stays = nucleus(few, top_k, top_p, temperature)
    stays = stays | (ranks < tl.where(top_p >= 1, top_k, 2))
    scores = tl.where(stays, tl.div_rn(score_of(few), temperature), DROPPED)
    noisy = scores + tl.load(noise + row * noise_count + ranks, ranks < noise_count, 0)

    order = ranks_of(keys_of(noisy, tl.arange(0, FEW)))
    places, is_listed = row * LISTED + order, order < LISTED
    tl.store(listed_codes + places, tl.where(stays, id_of(few), 0), is_listed)
    tl.store(listed_scores + places, scores, is_listed)
    tl.store(listed_keys + places, noisy, is_listed)


def run(
    allowed: Tensor,
    logits: Tensor,
    seen: Tensor,
    repetition_penalty: Tensor,
    temperature: Tensor,
    top_k: Tensor,
    top_p: Tensor,
    noise: Tensor,
) -> tuple[Tensor, ...]:
    """Takes the tokens that may be chosen, and then the inputs of the `beam_candidates` graph."""
    batch, tokens = logits.shape
    listed = [
        logits.new_empty((batch, specs.BEAM_CANDIDATES), dtype=dtype)
        for dtype in (torch.int32, torch.float32, torch.float32)
    ]
    kernel[(batch,)](
        *(logits, seen, allowed, repetition_penalty, temperature, top_k, top_p, noise),
        *listed,
        *scratch(logits),
        noise.shape[1],
        TOKENS=tokens,
        LISTED=specs.BEAM_CANDIDATES,
        TILE=max(specs.FEW_TOKENS, triton.next_power_of_2(tokens)),
        num_warps=16,
    )
    return tuple(listed)
