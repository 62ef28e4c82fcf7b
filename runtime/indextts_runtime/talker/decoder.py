"""The GPT-2 engine with its KV cache and sampler. Neither the cache nor the logits leave it.

The live beams always fill the first slots, so a step binds one view of the cache and copies nothing.
When a beam ends, the last one moves into its slot. For an engine that replays CUDA graphs, the batch is
filled up to a bucket with idle rows, which write only to the free slots that follow.
"""

from itertools import product

import numpy as np

from ..engines.interface import Buffer, Engine, bucket, buckets_up_to
from ..engines.kv_cache import KvCache
from ..errors import InvalidInput, Unavailable
from ..inputs.params import SamplingParams
from ..repository.parts import Repository
from ..tensors import Tensors, float32, int32
from .search import Beam, Search
from .sequences import DecoderOutput, Prompt, SequenceOutput

BATCH_BUCKETS = [1, 2, 4, 8, 12, 16, 24, 32, 48]
SPAN_BUCKETS = [256, 512, 768, 1024, 1536, 2048]


class Decoder:
    def __init__(self, repository: Repository) -> None:
        manifest = repository.manifest
        self._spec = manifest.talker
        self._device, load = repository.device, repository.load
        self._embed_prompt, self._embed_code = load("prompt_embedder"), load("code_embedder")
        self._gpt, self._sampler = load("gpt"), load("sampler")
        self._beam_candidates = load("beam_candidates")
        self.slots = repository.memory_plan.slots
        self._cache = KvCache(self._device, manifest.graphs["gpt"], self.slots)
        self._bound: dict[tuple[int, int], Engine] = {}
        self._sequences: dict[int, Search] = {}
        self._live: list[Beam] = []  # By slot.
        self.steps_taken = 0
        self.sequences_stepped = 0

        self._idle = Search(SamplingParams(), 0, self._spec).beams[0]
        self._idle.length, self._idle.codes = 1, [self._spec.start_code]
        self._replay = self._gpt.replays
        self._batches = buckets_up_to(self._cache.slots, BATCH_BUCKETS) if self._replay else []
        self._spans = buckets_up_to(self._spec.capacity, SPAN_BUCKETS) if self._replay else []
        if repository.captures_at_start:
            for size, span in product(reversed(self._batches), reversed(self._spans)):
                self._sample([self._idle] * size, self._next([self._idle] * size, span), replay=True)

    def prefill(self, sequence: int, prompt: Prompt) -> DecoderOutput:
        if sequence in self._sequences:
            raise InvalidInput(f"sequence {sequence} has already started")
        new = Search(prompt.sampling, prompt.segment, self._spec)
        if new.width > self.slots:
            raise InvalidInput(f"num_beams may be at most {self.slots}, the slots of this server's cache")
        if len(self._live) + new.width > self.slots:
            raise Unavailable("every slot of the decoder's cache is in use")
        rows = self.prompt_embeddings(prompt)
        for beam in new.beams:
            beam.length = rows.shape[1]
        scored = self._read(rows, new.beams[:1], len(self._live), rows.shape[1], replay=False)
        self._sequences[sequence] = new
        self._live += new.beams
        if new.width == 1:
            new.accept(self._sample(new.beams, scored, replay=False)[0], scored["latent"])
        else:
            self._select(new, [0] * new.width, scored)
        self._vacate([new] if new.finish_reason else [])
        return self._report([sequence])

    def decode(self, sequences: list[int], steps: int) -> DecoderOutput:
        if unknown := set(sequences) - set(self._sequences):
            raise InvalidInput(f"sequences must have been started; {sorted(unknown)} have not")
        for _ in range(steps if self._live else 0):
            self._step()
            if finished := [beam.search for beam in self._live if beam.search.finish_reason]:
                self._vacate(finished)
                break
        return self._report(sequences)

    def release(self, sequences: list[int]) -> DecoderOutput:
        self._vacate([self._sequences.pop(number) for number in set(sequences) & set(self._sequences)])
        return self._report([])

    def prompt_embeddings(self, prompt: Prompt) -> Buffer:
        inputs = {
            "speaker_latents": prompt.speaker_latents[None],
            "emotion": prompt.emotion[None],
            "text_ids": prompt.text_ids[None],
            "language": int32(prompt.language),
        }
        start = self._embed_code.run({"code": int32(self._spec.start_code), "position": int32(0)})
        return self._device.concatenate([self._embed_prompt.run(inputs)["rows"], start["rows"]], axis=1)

    def _step(self) -> None:
        live = self._live.copy()
        for beam in live:
            beam.length += 1
        batch = live + [self._idle] * (bucket(len(live), self._batches) - len(live))
        scored = self._next(batch, bucket(max(beam.length for beam in live), self._spans))
        if sampled := [row for row, beam in enumerate(live) if beam.search.width == 1]:
            codes = self._sample(batch, scored, self._replay)
            for row in sampled:
                live[row].search.accept(codes[row], scored["latent"][row : row + 1])
        for search in dict.fromkeys(beam.search for beam in live if beam.search.width > 1):
            self._select(search, [live.index(beam) for beam in search.beams], scored)
        self.steps_taken += 1
        self.sequences_stepped += len(live)

    def _next(self, batch: list[Beam], span: int) -> dict[str, Buffer]:
        last = {
            "code": int32(*(beam.codes[-1] for beam in batch)),
            "position": int32(*(len(beam.codes) for beam in batch)),
        }
        return self._read(self._embed_code.run(last, self._replay)["rows"], batch, 0, span, self._replay)

    def _read(
        self, rows: Buffer, batch: list[Beam], first_slot: int, span: int, replay: bool
    ) -> dict[str, Buffer]:
        """Each row's `logits` and `latent`, on the device."""
        slots = (first_slot, len(batch))
        if slots not in self._bound:
            self._bound[slots] = self._gpt.with_state(self._cache.view(*slots))
        inputs = {
            "rows": rows,
            "lengths": int32(*(beam.length for beam in batch)),
            "span": np.arange(span, dtype=np.int32),
        }
        return self._bound[slots].run(inputs, replay)

    def _sample(self, batch: list[Beam], scored: dict[str, Buffer], replay: bool) -> list[int]:
        draws = {"draw": float32(*(beam.search.draw() for beam in batch))}
        return self._device.to_host(
            self._sampler.run(_controls(batch) | draws | scored, replay)["code"]
        ).tolist()

    def _select(self, search: Search, rows: list[int], scored: dict[str, Buffer]) -> None:
        """Only a few candidates of each beam leave the device."""
        inputs = _controls(search.beams)
        inputs["logits"] = self._device.concatenate([scored["logits"][row : row + 1] for row in rows], axis=0)
        inputs["noise"] = np.stack([search.noise() for _ in rows])
        candidates = {name: self._device.to_host(x) for name, x in self._beam_candidates.run(inputs).items()}
        latents = [scored["latent"][row : row + 1] for row in rows]
        if self._spec.needs_latents:  # They are kept until the search ends, and a view keeps its whole batch.
            latents = [self._device.concatenate([latent], axis=0) for latent in latents]
        for fork in search.select(candidates, latents):
            slot = self._live.index(fork.loser)
            self._cache.move(self._live.index(fork.parent), slot, fork.parent.length, fork.first)
            self._live[slot] = fork.child

    def _vacate(self, leaving: list[Search]) -> None:
        # Last slot first, so that none is moved only to leave.
        for beam in [beam for beam in reversed(self._live) if beam.search in leaving]:
            slot, last = self._live.index(beam), self._live.pop()
            if last is not beam:
                self._cache.move(len(self._live), slot, last.length)
                self._live[slot] = last

    def _report(self, sequences: list[int]) -> DecoderOutput:
        progress = []
        for number in dict.fromkeys(sequences):
            search = self._sequences[number]
            beam = search.result
            codes = int32(*beam.codes[search.reported :]) if beam else int32()
            search.reported += len(codes)
            latents = np.zeros((len(codes), self._spec.latent_width), np.float32)
            if beam and beam.latents:
                latents = self._device.to_host(self._device.concatenate(beam.latents, axis=0))
                beam.latents = []
            progress.append(SequenceOutput(number, codes, latents, search.finish_reason))
            if search.finish_reason:
                del self._sequences[number]
        return DecoderOutput(progress, self.slots - len(self._live))


def _controls(batch: list[Beam]) -> Tensors:
    names = batch[0].search.controls
    controls = {name: np.array([beam.search.controls[name] for beam in batch]) for name in names}
    return controls | {"seen": np.stack([beam.seen for beam in batch])}
