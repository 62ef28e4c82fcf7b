"""Keeps the state of one segment's search for codes: plain sampling, or the official code's beam search."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ..engines.interface import Buffer
from ..inputs.params import SamplingParams
from ..manifest.specs import DROPPED, FEW_TOKENS, TalkerSpec
from ..tensors import Tensors

# The official code hands its sampler a prompt of this id and the start code, so both count as repeats.
PROMPT_FILLER = 1
# A lower temperature than this means greedy decoding.
GREEDY_BELOW = 1e-5
# This keeps the sampler's draws apart from the flow noise, whose key is [seed, segment].
SAMPLER_STREAM = 1


@dataclass(eq=False)
class Beam:
    """A beam is one way to go on. Plain sampling has one."""

    seen: np.ndarray  # It marks the codes that the repetition penalty applies to.
    codes: list[int] = field(default_factory=list)
    latents: list[Buffer] = field(default_factory=list)  # Only those not yet reported are kept.
    score: float = 0.0

    def copy(self) -> "Beam":
        return replace(self, seen=self.seen.copy(), codes=self.codes.copy(), latents=self.latents.copy())


class Candidate(NamedTuple):
    """A candidate is a code that might continue a beam, with the score that the beam would then have."""

    beam_index: int
    code: int
    score: float


class Row(NamedTuple):
    """Names a row of the decoder's batch and of its KV cache: the beam that has this rank in its search."""

    search: "Search"
    rank: int

    @property
    def beam(self) -> Beam:
        return self.search.beams[self.rank]


class Search:
    """Holds one sequence's beams, sampling controls and random numbers, and decides when it has finished."""

    def __init__(self, sampling: SamplingParams, segment: int, spec: TalkerSpec) -> None:
        self._spec = spec
        self._max_codes = sampling.max_mel_tokens
        self._greedy = sampling.temperature < GREEDY_BELOW
        self._random = np.random.RandomState([sampling.seed, segment, SAMPLER_STREAM])
        self.num_beams = sampling.num_beams
        top_k = sampling.top_k or spec.codes
        if self._greedy:
            top_k = 1 if self.num_beams == 1 else 2 * self.num_beams  # No worse token could be chosen.
        self.controls = {
            "repetition_penalty": np.float32(sampling.repetition_penalty),
            "temperature": np.float32(1 if self._greedy else sampling.temperature),
            "top_k": np.int32(top_k),
            "top_p": np.float32(1 if self._greedy else sampling.top_p),
        }
        seen = np.zeros(spec.codes, bool)
        seen[[PROMPT_FILLER, spec.start_code]] = True
        # The beams start alike, so only the first may be continued.
        self.beams = [Beam(seen.copy(), score=DROPPED) for _ in range(self.num_beams)]
        self.beams[0].score = 0
        # This is the beam whose codes are reported. A beam search has none until it has finished.
        self.result = self.beams[0] if self.num_beams == 1 else None
        self._best_ended: Beam | None = None
        self.length = 0  # Each beam has so many positions in the KV cache.
        self.reported = 0
        self.finish_reason = ""

    @property
    def rows(self) -> list[Row]:
        return [Row(self, rank) for rank in range(self.num_beams)]

    @property
    def has_few_tokens(self) -> bool:
        return bool(self.controls["top_k"] <= FEW_TOKENS)

    @property
    def agreed_positions(self) -> int:
        """Says how far all beams' caches agree. Beams mostly part late, so a fork copies few positions."""
        codes = np.array([beam.codes for beam in self.beams])
        if not codes.size:
            return 0  # Only the first beam has read the prompt.
        differs = np.append((codes != codes[0]).any(0), True)
        return self.length - codes.shape[1] + int(differs.argmax())

    @property
    def codes_left(self) -> int:
        return self._max_codes - len(self.beams[0].codes)

    def draws(self, count: int) -> np.ndarray:
        """Returns the uniform numbers with which the sampler picks the next `count` codes."""
        return self._random.random_sample(count)

    def noise(self) -> np.ndarray:
        """Returns Gumbel noise for each beam's candidates, in the order of their rank."""
        width = min(FEW_TOKENS, self._spec.codes) if self.has_few_tokens else self._spec.codes
        noise = np.zeros((self.num_beams, width), np.float32)
        if not self._greedy:
            ranks = min(max(2, int(self.controls["top_k"])), width)
            noise[:, :ranks] = self._random.gumbel(size=(self.num_beams, ranks))
        return noise

    def accept(self, code: int, latent: Buffer) -> None:
        """Continues a sampled sequence with the code that the sampler picked."""
        beam = self.beams[0]
        if code == self._spec.stop_code:
            self.finish_reason = "stop"
            return
        self._extend(beam, code, latent)
        if len(beam.codes) == self._max_codes:
            self.finish_reason = "length"

    def select(self, candidates: Tensors, latents: list[Buffer]) -> list[int]:
        """Continues a beam search, given each beam's candidates. Returns each new beam's parent, by rank.

        `BeamLoop` makes the same choice on a device, and must change with it.
        """
        chosen = self._choose(self._ranked(candidates))
        parents = [candidate.beam_index for candidate in chosen]
        self.beams = [
            self.beams[parent].copy() if parent in parents[:rank] else self.beams[parent]
            for rank, parent in enumerate(parents)
        ]
        for beam, candidate in zip(self.beams, chosen, strict=True):
            self._extend(beam, candidate.code, latents[candidate.beam_index])
            beam.score = candidate.score

        # Scores only fall, so an ended beam that leads has won. The official code goes on, to the same end.
        if self._best_ended and self._best_ended.score >= self.beams[0].score:
            self.result, self.finish_reason = self._best_ended, "stop"
        elif len(self.beams[0].codes) == self._max_codes:
            self.result, self.finish_reason = self.beams[0], "length"
        return parents

    def _ranked(self, candidates: Tensors) -> list[Candidate]:
        """Draws twice as many candidates as beams by their noisy keys, and sorts those by score."""
        beam_scores = np.array([[beam.score] for beam in self.beams])
        scores = beam_scores + candidates["scores"]
        keys = beam_scores + candidates["keys"]
        drawn = []
        for flat_index in np.argsort(-keys, axis=None, kind="stable")[: 2 * self.num_beams]:
            beam_index, column = divmod(int(flat_index), keys.shape[1])
            score = float(scores[beam_index, column])
            if score > DROPPED / 2:
                drawn.append(Candidate(beam_index, int(candidates["codes"][beam_index, column]), score))
        return sorted(drawn, key=lambda candidate: -candidate.score)

    def _choose(self, ranked: list[Candidate]) -> list[Candidate]:
        """Returns one candidate for each beam of the next step, and remembers the best beam that ends."""
        going_on = []
        for rank, candidate in enumerate(ranked):
            if candidate.code != self._spec.stop_code:
                going_on.append(candidate)
            elif rank < self.num_beams and (not self._best_ended or candidate.score > self._best_ended.score):
                self._best_ended = replace(self.beams[candidate.beam_index].copy(), score=candidate.score)
        # With too few candidates, the spare beams idle until there are more.
        while len(going_on) < self.num_beams:
            going_on.append(Candidate(beam_index=0, code=0, score=DROPPED))
        return going_on[: self.num_beams]

    def _extend(self, beam: Beam, code: int, latent: Buffer) -> None:
        beam.codes.append(code)
        beam.seen[code] = True
        if self._spec.needs_latents:
            beam.latents.append(latent)
