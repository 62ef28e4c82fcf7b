"""Choosing a segment's codes: one sampled sequence, or a beam search as the official code does it."""

from dataclasses import dataclass, field, replace

import numpy as np

from ..engines.interface import Buffer
from ..inputs.params import SamplingParams
from ..manifest.specs import TalkerSpec
from ..tensors import Tensors

# The official code hands its sampler a prompt of this id and the start code, so both count as repeats.
PROMPT_FILLER = 1
GREEDY_BELOW = 1e-5
SAMPLER_STREAM = 1  # Keeps the sampler's draws apart from the flow noise, whose key is [seed, segment].
DROPPED = -1e30  # The score of a candidate that top-k or top-p has ruled out.


@dataclass(eq=False)
class Beam:
    """One row of the decoder's batch, and one slot of its cache. A sampled sequence has one."""

    search: "Search"
    seen: np.ndarray
    length: int = 0  # Positions in the cache.
    codes: list[int] = field(default_factory=list)
    latents: list[Buffer] = field(default_factory=list)  # Of the codes not yet reported.
    score: float = 0.0

    def copy(self) -> "Beam":
        return replace(self, seen=self.seen.copy(), codes=self.codes.copy(), latents=self.latents.copy())


@dataclass(frozen=True)
class Fork:
    """`child` takes the slot of `loser`, and needs the cache of `parent` from position `first` on."""

    child: Beam
    parent: Beam
    loser: Beam
    first: int


class Search:
    def __init__(self, sampling: SamplingParams, segment: int, spec: TalkerSpec) -> None:
        self._spec, self._max_codes = spec, sampling.max_mel_tokens
        self._greedy = sampling.temperature < GREEDY_BELOW
        self._random = np.random.RandomState([sampling.seed, segment, SAMPLER_STREAM])
        self.width = sampling.num_beams
        top_k = sampling.top_k or spec.codes
        if self._greedy:
            top_k = 1 if self.width == 1 else spec.codes
        self.controls = {
            "repetition_penalty": np.float32(sampling.repetition_penalty),
            "temperature": np.float32(1 if self._greedy else sampling.temperature),
            "top_k": np.int32(top_k),
            "top_p": np.float32(1 if self._greedy else sampling.top_p),
        }
        seen = np.zeros(spec.codes, bool)
        seen[[PROMPT_FILLER, spec.start_code]] = True
        # The beams start alike, so only the first may be continued.
        self.beams = [Beam(self, seen.copy(), score=DROPPED if i else 0) for i in range(self.width)]
        self.result = self.beams[0] if self.width == 1 else None  # Whose codes are reported.
        self._best_ended: Beam | None = None
        self.reported = 0
        self.finish_reason = ""

    def draw(self) -> float:
        return self._random.random_sample() if self.width == 1 else 0

    def noise(self) -> np.ndarray:
        """For one beam's candidates, by rank."""
        noise = np.zeros(self._spec.codes, np.float32)
        if not self._greedy:
            ranks = min(max(2, int(self.controls["top_k"])), len(noise))
            noise[:ranks] = self._random.gumbel(size=ranks)
        return noise

    def accept(self, code: int, latent: Buffer) -> None:
        """Continues a sampled sequence."""
        beam = self.beams[0]
        if code == self._spec.stop_code:
            self.finish_reason = "stop"
            return
        self._extend(beam, code, latent)
        if len(beam.codes) == self._max_codes:
            self.finish_reason = "length"

    def select(self, candidates: Tensors, latents: list[Buffer]) -> list[Fork]:
        """Continues a beam search. `candidates` has a row for each beam."""
        chosen: list[tuple[int, int, float]] = []
        for rank, (row, code, score) in enumerate(self._ranked(candidates)):
            if code != self._spec.stop_code:
                chosen.append((row, code, score))
            elif rank < self.width and (not self._best_ended or score > self._best_ended.score):
                self._best_ended = replace(self.beams[row].copy(), score=score)
        # With too few candidates, the spare beams idle until there are more.
        chosen = [*chosen, *[(0, 0, DROPPED)] * self.width][: self.width]

        parents, forks = self.beams, []
        losers = [beam for row, beam in enumerate(parents) if row not in {row for row, _, _ in chosen}]
        self.beams = []
        for parent in (parents[row] for row, _, _ in chosen):
            if parent in self.beams:
                loser = losers.pop()
                forks.append(Fork(parent.copy(), parent, loser, _shared_positions(parent, loser)))
            self.beams.append(forks[-1].child if parent in self.beams else parent)
        for beam, (row, code, score) in zip(self.beams, chosen, strict=True):
            self._extend(beam, code, latents[row])
            beam.score = score

        # Scores only fall, so an ended beam that leads has won. The official code goes on, to the same end.
        if self._best_ended and self._best_ended.score >= self.beams[0].score:
            self.result, self.finish_reason = self._best_ended, "stop"
        elif len(self.beams[0].codes) == self._max_codes:
            self.result, self.finish_reason = self.beams[0], "length"
        return forks

    def _ranked(self, candidates: Tensors) -> list[tuple[int, int, float]]:
        """Twice as many candidates as beams, drawn by key and sorted by score: row, code and total score."""
        totals = np.array([[beam.score] for beam in self.beams])
        scores, keys = totals + candidates["scores"], totals + candidates["keys"]
        drawn = np.argsort(-keys, axis=None, kind="stable")[: 2 * self.width]
        places = [divmod(int(index), keys.shape[1]) for index in drawn if scores.flat[index] > DROPPED / 2]
        places.sort(key=lambda place: -scores[place])
        return [(place[0], int(candidates["codes"][place]), float(scores[place])) for place in places]

    def _extend(self, beam: Beam, code: int, latent: Buffer) -> None:
        beam.codes.append(code)
        beam.seen[code] = True
        if self._spec.needs_latents:
            beam.latents.append(latent)


def _shared_positions(one: Beam, other: Beam) -> int:
    """How far two beams' caches agree. Beams mostly part late, so a fork copies a few positions."""
    if not one.codes:
        return 0  # Only the first beam has read the prompt.
    differing = np.flatnonzero(np.not_equal(one.codes, other.codes))
    return one.length - len(one.codes) + int(differing[0]) if len(differing) else one.length
