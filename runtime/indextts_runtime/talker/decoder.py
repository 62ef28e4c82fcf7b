"""Runs GPT-2 with its KV cache and its sampler. Neither the cache nor the logits leave this module.

The live beams always fill the cache's first slots, so a step binds one view of it and copies nothing.
When a beam ends, the last one moves into its slot. For an engine that replays CUDA graphs, the batch is
filled up to a bucket with idle rows, which write only to the free slots that follow.
"""

from collections.abc import Callable
from itertools import product
from typing import Any, cast

import numpy as np

from ..engines.interface import Buffer, DecodeSteps, Engine, bucket, buckets_up_to
from ..engines.kv_cache import KvCache
from ..errors import InvalidInput, Unavailable
from ..inputs.params import SamplingParams
from ..repository.parts import Repository
from ..tensors import Tensors, float32, int32
from .batched_prefill import BatchedPrefill, gpt_inputs
from .host_steps import HostSteps
from .search import Beam, Search
from .sequences import DecoderOutput, Prompt, SequenceOutput

# A CUDA graph is captured for each pair of a batch size and a span, which is the number of positions read.
BATCH_BUCKETS = [1, 2, 4, 8, 12, 16, 24, 32, 48]
SPAN_BUCKETS = [256, 512, 1024, 1536]
STEP_GRAPHS = ("code_embedder", "gpt", "sampler")


class Decoder:
    """Prefills and decodes a batch of sequences. It implements `sequences.BatchDecoder`."""

    def __init__(self, repository: Repository) -> None:
        self._spec = repository.manifest.talker
        self._device = repository.device
        self._prompt_embedder = repository.load("prompt_embedder")
        self._engines = {name: repository.load(name) for name in STEP_GRAPHS}
        self._beam_candidates = repository.load("beam_candidates")
        self.slots = repository.memory_plan.slots
        self._cache = KvCache(self._device, repository.manifest.graphs["gpt"], self.slots)
        self._gpt_by_slots: dict[tuple[int, int], Engine] = {}
        self._sequences: dict[int, Search] = {}
        self._live: list[Beam] = []  # A beam's index here is its slot in the cache, and its row in the batch.
        self._unread_prompts: dict[Search, Buffer] = {}  # These wait to be prefilled together.
        self.steps_taken = 0
        self.sequences_stepped = 0

        self._steps: DecodeSteps = HostSteps(self._device, self._engines, self._gpt_on_slots)
        self._batched_prefill: BatchedPrefill | None = None
        if all(engine.replays for engine in self._engines.values()):
            self._steps = self._decode_loop(repository)
            gpt = repository.spec("gpt")
            self._batched_prefill = BatchedPrefill(self._device, gpt, self._cache, self._gpt_on_slots)

        self._idle = Search(SamplingParams(), 0, self._spec).beams[0]
        self._batch_buckets: list[int] = []
        self._span_buckets: list[int] = []
        if self._engines["gpt"].replays:
            self._batch_buckets = buckets_up_to(self.slots, BATCH_BUCKETS)
            spans = [] if self._steps.reads_by_length else SPAN_BUCKETS
            self._span_buckets = buckets_up_to(self._spec.capacity, spans)
        if repository.captures_at_start:
            self._capture_cuda_graphs()

    def prefill(self, sequence: int, prompt: Prompt) -> DecoderOutput:
        if sequence in self._sequences:
            raise InvalidInput("", f"sequence {sequence} has already started")
        search = Search(prompt.sampling, prompt.segment, self._spec)
        if search.num_beams > self.slots:
            raise InvalidInput("num_beams", f"may be at most {self.slots}, the slots of this server's cache")
        if search.num_beams > self._free_slot_count:
            raise Unavailable("every slot of the decoder's cache is in use")

        if self._batched_prefill and search.num_beams == 1:
            self._unread_prompts[search] = self._embed_voice_and_text(prompt)
        else:
            self._prefill_now(search, prompt)
        self._sequences[sequence] = search
        return self._output([sequence])

    def decode(
        self, sequences: list[int], steps: int, is_recalled: Callable[[], object] = lambda: False
    ) -> DecoderOutput:
        """It asks `is_recalled` after each run of steps, and ends early if that is true."""
        if unknown := set(sequences) - set(self._sequences):
            raise InvalidInput("sequences", f"must have been started; {sorted(unknown)} have not")
        self._read_waiting_prompts()
        while steps and self._live:
            steps -= self._decode_steps(steps)
            if finished := [beam.search for beam in self._live if beam.search.finish_reason]:
                self._free_slots(finished)
            if finished or is_recalled():
                break
        return self._output(sequences)

    def release(self, sequences: list[int]) -> DecoderOutput:
        ended = [self._sequences.pop(sequence) for sequence in set(sequences) & set(self._sequences)]
        for search in ended:
            self._unread_prompts.pop(search, None)
        self._free_slots(ended)
        return self._output([])

    def prompt_embeddings(self, prompt: Prompt) -> Buffer:
        """Returns the embeddings of the voice, the text and the start code, as [1, positions, width]."""
        start_code = {"code": int32(self._spec.start_code), "position": int32(0)}
        start = self._engines["code_embedder"].run(start_code)["rows"]
        return self._device.concatenate([self._embed_voice_and_text(prompt), start], axis=1)

    def _embed_voice_and_text(self, prompt: Prompt) -> Buffer:
        inputs = {
            "speaker_latents": prompt.speaker_latents[None],
            "emotion": prompt.emotion[None],
            "text_ids": prompt.text_ids[None],
            "language": int32(prompt.language),
        }
        # The graphs' name for a tensor of embeddings is `rows`.
        return self._prompt_embedder.run(inputs)["rows"]

    def _prefill_now(self, search: Search, prompt: Prompt) -> None:
        """Reads one prompt with its start code, and picks the first code from the logits that it gives."""
        embeddings = self.prompt_embeddings(prompt)
        length = embeddings.shape[1]
        for beam in search.beams:
            beam.length = length
        # Only the first beam reads the prompt. The others copy its cache when they fork from it.
        outputs = self._gpt_on_slots(len(self._live), 1).run(gpt_inputs(embeddings, [length]))
        self._live += search.beams

        if search.num_beams == 1:
            inputs = _sampling_inputs(search.beams) | {"draw": float32(*search.draws(1))} | outputs
            (code,) = self._device.to_host(self._engines["sampler"].run(inputs)["code"]).tolist()
            search.accept(code, outputs["latent"])
        else:
            self._advance_beams(search, [0] * search.num_beams, outputs["logits"], outputs["latent"])
        if search.finish_reason:
            self._free_slots([search])

    def _read_waiting_prompts(self) -> None:
        while self._batched_prefill and self._unread_prompts:
            waiting = sorted(self._unread_prompts.items(), key=lambda item: item[1].shape[1])
            count = self._batched_prefill.read([prompt for _, prompt in waiting], len(self._live))
            for search, prompt in waiting[:count]:
                del self._unread_prompts[search]
                search.beams[0].length = prompt.shape[1]
                self._live += search.beams

    def _decode_steps(self, most: int) -> int:
        """Gives every live beam up to `most` more codes. Returns the number of steps that it took."""
        live = self._live.copy()
        sampled_rows = [row for row, beam in enumerate(live) if beam.search.num_beams == 1]
        beam_searches = dict.fromkeys(beam.search for beam in live if beam.search.num_beams > 1)
        steps = min(most, self._steps.max_steps, *(beam.search.codes_left for beam in live))
        if beam_searches:
            steps = 1  # The host chooses their codes.

        batch = live + [self._idle] * (bucket(len(live), self._batch_buckets) - len(live))
        span = bucket(max(beam.length for beam in live) + steps, self._span_buckets)
        draws = np.zeros((steps, len(batch)), np.float32)
        for row in sampled_rows:
            draws[:, row] = live[row].search.draws(steps)
        codes, latents, logits = self._steps.run(self._step_state(batch), draws, span, bool(sampled_rows))

        for beam in live:
            beam.length += steps
        for step, row in product(range(steps), sampled_rows):
            search = live[row].search
            if not search.finish_reason:
                latent = latents[step, row : row + 1] if self._spec.needs_latents else None
                search.accept(codes[step][row], latent)
        for search in beam_searches:
            rows = [live.index(beam) for beam in search.beams]
            self._advance_beams(search, rows, logits, latents[0] if self._spec.needs_latents else None)
        self.steps_taken += steps
        self.sequences_stepped += steps * len(live)
        return steps

    def _step_state(self, batch: list[Beam]) -> Tensors:
        return _sampling_inputs(batch) | {
            "code": int32(*(beam.codes[-1] if beam.codes else self._spec.start_code for beam in batch)),
            "position": int32(*(len(beam.codes) for beam in batch)),
            "lengths": int32(*(beam.length + 1 for beam in batch)),
        }

    def _gpt_on_slots(self, first: int, count: int) -> Engine:
        """Returns GPT-2, bound to append to the cache in `count` slots from slot `first` on."""
        if (first, count) not in self._gpt_by_slots:
            self._gpt_by_slots[first, count] = self._engines["gpt"].with_state(self._cache.view(first, count))
        return self._gpt_by_slots[first, count]

    def _advance_beams(self, search: Search, rows: list[int], logits: Buffer, latents: Buffer) -> None:
        """Takes a step of a beam search, for which only a few candidates of each beam leave the device."""
        inputs = _sampling_inputs(search.beams)
        inputs["logits"] = self._device.concatenate([logits[row : row + 1] for row in rows], axis=0)
        inputs["noise"] = np.stack([search.noise() for _ in rows])
        on_device = self._beam_candidates.run(inputs)
        candidates = {name: self._device.to_host(buffer) for name, buffer in on_device.items()}
        own_latents = [None] * len(rows)
        if self._spec.needs_latents:
            # They are copied, because they are kept until the search ends and a view keeps its whole batch.
            own_latents = [self._device.concatenate([latents[row : row + 1]], axis=0) for row in rows]
        for fork in search.select(candidates, own_latents):
            slot = self._live.index(fork.loser)
            self._cache.move(self._live.index(fork.parent), slot, fork.parent.length, fork.first)
            self._live[slot] = fork.child

    def _free_slots(self, ended: list[Search]) -> None:
        """Frees these searches' slots of the KV cache, by moving the last live beam into each."""
        # The last slot is freed first, so that no beam is moved only to leave.
        for beam in [beam for beam in reversed(self._live) if beam.search in ended]:
            slot = self._live.index(beam)
            last = self._live.pop()
            if last is not beam:
                self._cache.move(len(self._live), slot, last.length)
                self._live[slot] = last

    @property
    def _free_slot_count(self) -> int:
        return self.slots - len(self._live) - len(self._unread_prompts)

    def _output(self, sequences: list[int]) -> DecoderOutput:
        progress = [self._take_new_codes(sequence) for sequence in dict.fromkeys(sequences)]
        return DecoderOutput(progress, self._free_slot_count)

    def _take_new_codes(self, sequence: int) -> SequenceOutput:
        """Returns what the sequence has not yet reported, and forgets the sequence if it has finished."""
        search = self._sequences[sequence]
        beam = search.result
        codes = int32(*beam.codes[search.reported :]) if beam else int32()
        search.reported += len(codes)
        latents = np.zeros((len(codes), self._spec.latent_width), np.float32)
        if beam and beam.latents:
            latents = self._device.to_host(self._device.concatenate(beam.latents, axis=0))
            beam.latents = []
        if search.finish_reason:
            del self._sequences[sequence]
        return SequenceOutput(sequence, codes, latents, search.finish_reason)

    def _decode_loop(self, repository: Repository) -> DecodeSteps:
        from ..engines.decode_loop import DecodeLoop  # It imports torch, which ONNX Runtime does not need.

        # Engines that replay can be captured, and their device does the capturing.
        device, engines = cast(Any, self._device), cast(Any, self._engines)
        return DecodeLoop(device, engines, repository.manifest.graphs, self._cache, self._spec.needs_latents)

    def _capture_cuda_graphs(self) -> None:
        # The largest shape comes first, so that the smaller ones reuse its memory.
        if self._batched_prefill:
            self._batched_prefill.capture_cuda_graphs()
        for batch_size, span in product(reversed(self._batch_buckets), reversed(self._span_buckets)):
            draws = np.zeros((1, batch_size), np.float32)
            self._steps.run(self._step_state([self._idle] * batch_size), draws, span, samples=True)


def _sampling_inputs(batch: list[Beam]) -> Tensors:
    names = batch[0].search.controls
    controls = {name: np.array([beam.search.controls[name] for beam in batch]) for name in names}
    return controls | {"seen": np.stack([beam.seen for beam in batch])}
