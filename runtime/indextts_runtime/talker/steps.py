"""Takes decode steps for the rows that the KV cache holds, and hands the codes to their searches.

For an engine that replays CUDA graphs, the batch is filled up to a bucket with idle rows.
"""

from itertools import product
from typing import Any, cast

import numpy as np

from ..engines.decode_steps import BeamInputs, DecodedSteps, DecodeSteps
from ..engines.interface import Buffer, Engine, bucket, buckets_up_to
from ..inputs.params import SamplingParams
from ..repository.cache_plan import SPAN_BUCKETS
from ..repository.parts import Repository
from ..tensors import Tensors, float32, int32, int64
from .cache.interface import BatchCache
from .cache.paged import PagedCache
from .host_steps import HostSteps
from .search import Row, Search
from .swapping import Swapping

STEP_GRAPHS = ("code_embedder", "gpt", "sampler")


class Stepper:
    """Owns the engines of a step. The rows that it is given must have room for the steps."""

    def __init__(self, repository: Repository, cache: BatchCache, swapping: Swapping) -> None:
        self._spec, self._device = repository.manifest.talker, repository.device
        self._cache, self._swapping = cache, swapping
        self.engines = {name: repository.load(name) for name in (*STEP_GRAPHS, "beam_candidates")}
        self._bound: dict[tuple[int, int, int], Engine] = {}
        self._idle = Row(Search(SamplingParams(), 0, self._spec), 0)
        self._pads = self.engines["gpt"].replays
        self._batch_buckets = repository.memory_plan.cache.batch_sizes if self._pads else []
        self.has_loop = all(self.engines[name].replays for name in STEP_GRAPHS)
        self._steps: DecodeSteps = (
            self._decode_loop(repository)
            if self.has_loop
            else HostSteps(self._device, self.engines, self.gpt_on_rows)
        )
        self.max_steps, self.max_beams = self._steps.max_steps, self._steps.max_beams

    def gpt_on_rows(self, first: int, count: int) -> Engine:
        """Returns GPT-2, bound to append to `count` rows of the cache from row `first` on."""
        key = first, count, self._cache.layout
        if key not in self._bound:
            self._bound[key] = self._cache.memory.bind(self.engines["gpt"], first, count)
        return self._bound[key]

    def run(self, most: int) -> int:
        """Gives every row of the cache up to `most` more codes. Returns the number of steps that it took."""
        rows: list[Row] = self._cache.rows.copy()
        searches = list(dict.fromkeys(row.search for row in rows))
        sampled = [index for index, row in enumerate(rows) if row.search.num_beams == 1]
        beam_searches = [search for search in searches if search.num_beams > 1]
        steps = min(most, self.max_steps, *(search.codes_left for search in searches))
        beams = None
        if beam_searches:
            is_few = len(rows) - len(sampled) <= self.max_beams
            if is_few and all(search.has_few_tokens for search in beam_searches):
                beams = _beam_inputs([row for each in beam_searches for row in each.rows], rows, steps)
            else:
                steps = 1  # The host chooses their codes.
        decoded = self._run_steps(rows, steps, sampled, beams)

        for step, index in product(range(steps), sampled):
            if not (search := rows[index].search).finish_reason:
                search.length += 1
                search.accept(decoded.codes[step][index], self._latent(decoded, step, index))
        first = 0
        for search in beam_searches:
            indices = [rows.index(row) for row in search.rows]
            if decoded.candidates:
                self._follow_beams(search, decoded, indices, first, steps)
            else:
                search.length += 1
                latents = [self._latent(decoded, 0, index) for index in indices]
                self._advance_beams(search, [decoded.logits[index : index + 1] for index in indices], latents)
            first += search.num_beams
        return steps

    def run_in_turns(self, search: Search) -> None:
        """Takes one step of a search whose beams do not fit the cache together."""
        logits, latents = [], []
        for row in self._swapping.in_turns(search, {}):
            decoded = self._run_steps([row], 1, [], None)
            logits.append(self._device.concatenate([decoded.logits], 0))
            latents.append(self._latent(decoded, 0, 0))
        search.length += 1
        self._advance_beams(search, logits, latents)

    def begin(self, search: Search, outputs: dict[str, Buffer]) -> None:
        """Picks a search's first codes, from what GPT-2 gave for its prompt with the start code."""
        if search.num_beams > 1:
            latent = outputs["latent"] if self._spec.needs_latents else None
            self._advance_beams(search, [outputs["logits"]] * search.num_beams, [latent] * search.num_beams)
            return
        inputs = _sampling_inputs(search.rows) | {"draw": float32(*search.draws(1))} | outputs
        (code,) = self._device.to_host(self.engines["sampler"].run(inputs)["code"]).tolist()
        search.accept(code, outputs["latent"])

    def capture_cuda_graphs(self) -> None:
        # The largest shape comes first, so that the smaller ones reuse its memory.
        for count in reversed(self._batch_buckets):
            for span in reversed(self._span_buckets(count)):
                self._run_idle(count, span)

    def capture_beam_graphs(self) -> None:
        for count in [size for size in reversed(self._batch_buckets) if size <= self.max_beams]:
            idle = [self._idle] * count
            self._run_idle(count, self._span_buckets(count)[0], _beam_inputs(idle, idle, 1))

    def _run_idle(self, count: int, span: int, beams: BeamInputs | None = None) -> None:
        self._cache.select([], count)
        self._steps.run(
            self._step_state([self._idle] * count), np.zeros((1, count), np.float32), span, True, beams
        )

    def _run_steps(
        self, rows: list[Row], steps: int, sampled: list[int], beams: BeamInputs | None
    ) -> DecodedSteps:
        count = bucket(len(rows), self._batch_buckets)
        span = bucket(max(row.search.length for row in rows) + steps, self._span_buckets(count))
        draws = np.zeros((steps, count), np.float32)
        for index in sampled:
            draws[:, index] = rows[index].search.draws(steps)
        self._cache.select(rows, count)
        state = self._step_state(rows + [self._idle] * (count - len(rows)))
        return self._steps.run(state, draws, span, bool(sampled), beams)

    def _span_buckets(self, count: int) -> list[int]:
        if not self._pads:
            return []
        return buckets_up_to(self._cache.longest(count), [] if self._steps.reads_by_length else SPAN_BUCKETS)

    def _step_state(self, batch: list[Row]) -> Tensors:
        codes = [row.beam.codes for row in batch]
        return _sampling_inputs(batch) | {
            "code": int32(*(each[-1] if each else self._spec.start_code for each in codes)),
            "position": int32(*map(len, codes)),
            "lengths": int32(*(row.search.length + 1 for row in batch)),
        }

    def _latent(self, decoded: DecodedSteps, step: int, index: int) -> Buffer:
        return decoded.latents[step, index : index + 1] if self._spec.needs_latents else None

    def _advance_beams(self, search: Search, logits: list[Buffer], latents: list[Buffer]) -> None:
        """Takes a step of a beam search, for which only a few candidates of each beam leave the device."""
        inputs = _sampling_inputs(search.rows)
        inputs |= {"logits": self._device.concatenate(logits, axis=0), "noise": search.noise()}
        on_device = self.engines["beam_candidates"].run(inputs)
        candidates = {name: self._device.to_host(buffer) for name, buffer in on_device.items()}
        agreed = search.agreed_positions
        self._swapping.reorder(search, search.select(candidates, self._copies(latents)), agreed)

    def _follow_beams(
        self, search: Search, decoded: DecodedSteps, indices: list[int], first: int, steps: int
    ) -> None:
        """Repeats the choices that the device has made, which has also copied the pages."""
        assert decoded.candidates and isinstance(self._cache, PagedCache)
        for step in range(steps):
            candidates = {
                name: x[step, first : first + len(indices)] for name, x in decoded.candidates.items()
            }
            latents = self._copies([self._latent(decoded, step, index) for index in indices])
            search.length += 1
            self._cache.note_reorder(search.rows, search.select(candidates, latents), search.length)
            if search.finish_reason:
                break

    def _copies(self, latents: list[Buffer]) -> list[Buffer]:
        """A beam keeps its latents until its search ends, and a view would keep its whole batch."""
        return (
            [self._device.concatenate([x], axis=0) for x in latents] if self._spec.needs_latents else latents
        )

    def _decode_loop(self, repository: Repository) -> DecodeSteps:
        from ..engines.decode_loop import DecodeLoop  # It imports torch, which ONNX Runtime does not need.

        # Engines that replay can be captured, and their device does the capturing.
        device, engines = cast(Any, self._device), cast(Any, self.engines)
        return DecodeLoop(device, engines, self._spec, self._cache.memory, repository.memory_plan.cache.slots)


def _sampling_inputs(batch: list[Row]) -> Tensors:
    names = batch[0].search.controls
    controls = {name: np.array([row.search.controls[name] for row in batch]) for name in names}
    return controls | {"seen": np.stack([row.beam.seen for row in batch])}


def _beam_inputs(beams: list[Row], batch: list[Row], steps: int) -> BeamInputs:
    state = _sampling_inputs(beams) | {
        "score": np.array([row.beam.score for row in beams], np.float64),
        "rank": int64(*(row.rank for row in beams)),
        "width": int64(*(row.search.num_beams for row in beams)),
        "row": int64(*map(batch.index, beams)),
    }
    noise = [np.concatenate([row.search.noise() for row in beams if row.rank == 0]) for _ in range(steps)]
    return BeamInputs(state, np.stack(noise))
