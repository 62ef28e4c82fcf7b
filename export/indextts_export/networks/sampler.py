"""Picks each sequence's next token inside a graph, so that the logits never leave the device."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indextts_runtime.manifest.specs import BEAM_CANDIDATES, DROPPED


class Rank(nn.Module):
    """Sorts each sequence's scores from best to worst. It is a module so that a lowering can replace it."""

    def forward(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        best = scores.topk(scores.shape[1])
        return best.values, best.indices


class Sampler(nn.Module):
    """Applies repetition penalty, temperature, top-k and top-p, in that order, and then draws one token.

    The caller supplies the draw, a uniform number below 1, so a seed means the same on every engine. Every
    control has one value for each sequence. Greedy decoding is `top_k` 1.
    """

    def __init__(self, allowed: Tensor) -> None:
        super().__init__()
        self.allowed = nn.Buffer(allowed)
        self.rank = Rank()

    def forward(
        self,
        logits: Tensor,
        seen: Tensor,
        repetition_penalty: Tensor,
        temperature: Tensor,
        top_k: Tensor,
        top_p: Tensor,
        draw: Tensor,
    ) -> Tensor:
        scores, tokens = self.rank(_penalised(logits, seen, repetition_penalty, self.allowed))
        stays, cumulative = _nucleus(scores, temperature, top_k, top_p, at_least=1)
        total = torch.where(stays, cumulative, 0).amax(1, keepdim=True)
        # The pick moves past a token if the draw lies beyond it and the next token stays.
        passed = stays[:, 1:] & (cumulative[:, :-1] <= draw[:, None] * total)
        picked_rank = passed.sum(1, keepdim=True)
        return tokens.gather(1, picked_rank)[:, 0].int()


class BeamCandidates(nn.Module):
    """Lists each beam's best next tokens, with their scores and the keys by which they compete.

    Scores are log probabilities, penalised and not normalised again. A key is a score plus the `noise` of
    its rank, which need reach no further than top-k. With Gumbel noise, the largest keys over all beams are a
    draw without replacement.
    """

    def __init__(self, allowed: Tensor) -> None:
        super().__init__()
        self.allowed = nn.Buffer(allowed)
        self.rank = Rank()

    def forward(
        self,
        logits: Tensor,
        seen: Tensor,
        repetition_penalty: Tensor,
        temperature: Tensor,
        top_k: Tensor,
        top_p: Tensor,
        noise: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        scores, tokens = self.rank(_penalised(logits.log_softmax(1), seen, repetition_penalty, self.allowed))
        # At least two tokens stay, so that a beam can go on when one of them is the stop token.
        stays, _ = _nucleus(scores, temperature, top_k.clamp(min=2), top_p, at_least=2)
        # With top-p off, all of the top k stay, even those whose weights have rounded to zero.
        uncut = (top_p[:, None] >= 1) & (_ranks(scores) < top_k[:, None])
        scores = torch.where(stays | uncut, scores / temperature[:, None], DROPPED)
        keys, best = (scores + F.pad(noise, (0, scores.shape[1] - noise.shape[1]))).topk(BEAM_CANDIDATES)
        return tokens.gather(1, best).int(), scores.gather(1, best), keys


def _penalised(scores: Tensor, seen: Tensor, penalty: Tensor, allowed: Tensor) -> Tensor:
    """Applies the repetition penalty to the tokens already `seen`, and rules out those not `allowed`."""
    repeated = torch.where(scores > 0, scores / penalty[:, None], scores * penalty[:, None])
    return torch.where(allowed, torch.where(seen, repeated, scores), -torch.inf)


def _ranks(scores: Tensor) -> Tensor:
    return torch.arange(scores.shape[1], device=scores.device)


def _nucleus(
    ranked: Tensor, temperature: Tensor, top_k: Tensor, top_p: Tensor, at_least: int
) -> tuple[Tensor, Tensor]:
    """Returns which tokens top-k and top-p keep, and the cumulative sum of the tokens' weights."""
    weights = ((ranked - ranked[:, :1]) / temperature[:, None]).exp()
    weights = torch.where(_ranks(ranked) < top_k[:, None], weights, 0)
    cumulative = weights.cumsum(1)
    # A token stays while those before it hold less than top_p.
    stays = (cumulative - weights < top_p[:, None] * cumulative[:, -1:]) & (weights > 0)
    return stays | (_ranks(ranked) < at_least), cumulative
