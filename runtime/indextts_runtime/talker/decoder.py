"""Runs GPT-2 with its KV cache and its sampler. Neither the cache nor the logits leave this module.

The live beams always fill the cache's first slots, so a step binds one view of it and copies nothing.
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

# A CUDA graph is captured for each pair of a batch size and a span, which is the number of positions read.
BATCH_BUCKETS = [1, 2, 4, 8, 12, 16, 24, 32, 48]
SPAN_BUCKETS = [256, 512, 768, 1024, 1536, 2048]

# GPT-2 gives each row of the batch its `logits` and its `latent`, as buffers on the device.
GptOutputs = dict[str, Buffer]


class Decoder:
    """Prefills and decodes a batch of sequences. It implements `sequences.BatchDecoder`."""

    def __init__(self, repository: Repository) -> None:
        self._spec = repository.manifest.talker
        self._device = repository.device
        self._prompt_embedder = repository.load("prompt_embedder")
        self._code_embedder = repository.load("code_embedder")
        self._gpt = repository.load("gpt")
        self._sampler = repository.load("sampler")
        self._beam_candidates = repository.load("beam_candidates")
        self.slots = repository.memory_plan.slots
        self._cache = KvCache(self._device, repository.manifest.graphs["gpt"], self.slots)
        self._gpt_by_slots: dict[tuple[int, int], Engine] = {}
        self._sequences: dict[int, Search] = {}
        self._live: list[Beam] = []  # A beam's index here is its slot in the cache, and its row in the batch.
        self.steps_taken = 0
        self.sequences_stepped = 0

        self._idle = Search(SamplingParams(), 0, self._spec).beams[0]
        self._idle.length = 1
        self._idle.codes = [self._spec.start_code]
        self._replays = self._gpt.replays
        self._batch_buckets = buckets_up_to(self.slots, BATCH_BUCKETS) if self._replays else []
        self._span_buckets = buckets_up_to(self._spec.capacity, SPAN_BUCKETS) if self._replays else []
        if repository.captures_at_start:
            self._capture_cuda_graphs()

    def prefill(self, sequence: int, prompt: Prompt) -> DecoderOutput:
        if sequence in self._sequences:
            raise InvalidInput(f"sequence {sequence} has already started")
        search = Search(prompt.sampling, prompt.segment, self._spec)
        if search.num_beams > self.slots:
            raise InvalidInput(f"num_beams may be at most {self.slots}, the slots of this server's cache")
        if len(self._live) + search.num_beams > self.slots:
            raise Unavailable("every slot of the decoder's cache is in use")

        embeddings = self.prompt_embeddings(prompt)
        length = embeddings.shape[1]
        for beam in search.beams:
            beam.length = length
        # Only the first beam reads the prompt. The others copy its cache when they fork from it.
        outputs = self._forward(
            embeddings, search.beams[:1], first_slot=len(self._live), span=length, replay=False
        )
        self._sequences[sequence] = search
        self._live += search.beams

        if search.num_beams == 1:
            (code,) = self._sample(search.beams, outputs, replay=False)
            search.accept(code, outputs["latent"])
        else:
            self._advance_beams(search, [0] * search.num_beams, outputs)
        if search.finish_reason:
            self._free_slots([search])
        return self._output([sequence])

    def decode(self, sequences: list[int], steps: int) -> DecoderOutput:
        if unknown := set(sequences) - set(self._sequences):
            raise InvalidInput(f"sequences must have been started; {sorted(unknown)} have not")
        if not self._live:
            return self._output(sequences)
        for _ in range(steps):
            self._decode_step()
            if finished := [beam.search for beam in self._live if beam.search.finish_reason]:
                self._free_slots(finished)
                break
        return self._output(sequences)

    def release(self, sequences: list[int]) -> DecoderOutput:
        known = set(sequences) & set(self._sequences)
        self._free_slots([self._sequences.pop(sequence) for sequence in known])
        return self._output([])

    def prompt_embeddings(self, prompt: Prompt) -> Buffer:
        """Returns the embeddings of the voice, the text and the start code, as [1, positions, width]."""
        inputs = {
            "speaker_latents": prompt.speaker_latents[None],
            "emotion": prompt.emotion[None],
            "text_ids": prompt.text_ids[None],
            "language": int32(prompt.language),
        }
        # The graphs' name for a tensor of embeddings is `rows`.
        start = self._code_embedder.run({"code": int32(self._spec.start_code), "position": int32(0)})["rows"]
        return self._device.concatenate([self._prompt_embedder.run(inputs)["rows"], start], axis=1)

    def _decode_step(self) -> None:
        """Gives every live beam one more code."""
        live = self._live.copy()
        for beam in live:
            beam.length += 1
        idle_rows = bucket(len(live), self._batch_buckets) - len(live)
        batch = live + [self._idle] * idle_rows
        span = bucket(max(beam.length for beam in live), self._span_buckets)
        outputs = self._forward_last_codes(batch, span)

        sampled_rows = [row for row, beam in enumerate(live) if beam.search.num_beams == 1]
        if sampled_rows:
            codes = self._sample(batch, outputs, self._replays)
            for row in sampled_rows:
                live[row].search.accept(codes[row], outputs["latent"][row : row + 1])
        for search in dict.fromkeys(beam.search for beam in live if beam.search.num_beams > 1):
            self._advance_beams(search, [live.index(beam) for beam in search.beams], outputs)
        self.steps_taken += 1
        self.sequences_stepped += len(live)

    def _forward_last_codes(self, batch: list[Beam], span: int) -> GptOutputs:
        inputs = {
            "code": int32(*(beam.codes[-1] for beam in batch)),
            "position": int32(*(len(beam.codes) for beam in batch)),
        }
        embeddings = self._code_embedder.run(inputs, self._replays)["rows"]
        return self._forward(embeddings, batch, first_slot=0, span=span, replay=self._replays)

    def _forward(
        self, embeddings: Buffer, batch: list[Beam], first_slot: int, span: int, replay: bool
    ) -> GptOutputs:
        """Runs GPT-2, which appends to the cache in the slots from `first_slot` on."""
        slots = (first_slot, len(batch))
        if slots not in self._gpt_by_slots:
            self._gpt_by_slots[slots] = self._gpt.with_state(self._cache.view(*slots))
        inputs = {
            "rows": embeddings,
            "lengths": int32(*(beam.length for beam in batch)),
            "span": np.arange(span, dtype=np.int32),
        }
        return self._gpt_by_slots[slots].run(inputs, replay)

    def _sample(self, batch: list[Beam], outputs: GptOutputs, replay: bool) -> list[int]:
        """Samples one code for each row, on the device, with a random number from the row's own seed."""
        draws = {"draw": float32(*(beam.search.draw() for beam in batch))}
        codes = self._sampler.run(_sampling_inputs(batch) | draws | outputs, replay)["code"]
        return self._device.to_host(codes).tolist()

    def _advance_beams(self, search: Search, rows: list[int], outputs: GptOutputs) -> None:
        """Takes a step of a beam search, for which only a few candidates of each beam leave the device."""
        inputs = _sampling_inputs(search.beams)
        logits = [outputs["logits"][row : row + 1] for row in rows]
        inputs["logits"] = self._device.concatenate(logits, axis=0)
        inputs["noise"] = np.stack([search.noise() for _ in rows])
        on_device = self._beam_candidates.run(inputs)
        candidates = {name: self._device.to_host(buffer) for name, buffer in on_device.items()}
        latents = [outputs["latent"][row : row + 1] for row in rows]
        if self._spec.needs_latents:
            # They are copied, because they are kept until the search ends and a view keeps its whole batch.
            latents = [self._device.concatenate([latent], axis=0) for latent in latents]
        for fork in search.select(candidates, latents):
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

    def _output(self, sequences: list[int]) -> DecoderOutput:
        progress = [self._take_new_codes(sequence) for sequence in dict.fromkeys(sequences)]
        return DecoderOutput(progress, self.slots - len(self._live))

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

    def _capture_cuda_graphs(self) -> None:
        # The largest shape comes first, so that the smaller ones reuse its memory.
        for batch_size, span in product(reversed(self._batch_buckets), reversed(self._span_buckets)):
            batch = [self._idle] * batch_size
            self._sample(batch, self._forward_last_codes(batch, span), replay=True)


def _sampling_inputs(batch: list[Beam]) -> Tensors:
    names = batch[0].search.controls
    controls = {name: np.array([beam.search.controls[name] for beam in batch]) for name in names}
    return controls | {"seen": np.stack([beam.seen for beam in batch])}
