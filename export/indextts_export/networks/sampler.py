"""Picks each sequence's next token. It is a graph, so that logits stay where the engine computed them."""

import torch
from torch import Tensor, nn


class Rank(nn.Module):
    """Sorts each row from best to worst. A module, so that an engine can swap in its own operator."""

    def forward(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        best = scores.topk(scores.shape[1])
        return best.values, best.indices


class Sampler(nn.Module):
    """Repetition penalty, temperature, top-k and top-p, in that order, then one draw.

    The caller supplies the draw, a uniform number below 1, so a seed means the same on every engine.
    Every control has one value per row. Greedy decoding is `top_k` 1.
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
        penalty = repetition_penalty[:, None]
        scores = torch.where(seen, torch.where(logits > 0, logits / penalty, logits * penalty), logits)
        scores, tokens = self.rank(torch.where(self.allowed, scores, -torch.inf))

        ranks = torch.arange(scores.shape[1], device=scores.device)
        weights = ((scores - scores[:, :1]) / temperature[:, None]).exp()
        weights = torch.where(ranks < top_k[:, None], weights, 0)
        running = weights.cumsum(1)
        # A token stays while those before it hold less than top_p. The best one always stays.
        stays = ((running - weights < top_p[:, None] * running[:, -1:]) & (weights > 0)) | (ranks == 0)
        total = torch.where(stays, running, 0).amax(1, keepdim=True)
        # The pick moves past a token if the draw lies beyond it and the next token stays.
        passed = stays[:, 1:] & (running[:, :-1] <= draw[:, None] * total)
        return tokens.gather(1, passed.sum(1, keepdim=True))[:, 0].int()
