"""Runs GPT-2 with its KV cache and its sampler. Neither the cache nor the logits leave the decoder.

The sequences that have begun share the cache. While it cannot hold them all, those that the caller names last
wait, and none fails for it.
"""

from collections.abc import Callable

import numpy as np

from ..engines.interface import Buffer
from ..errors import InvalidInput, Unavailable
from ..repository.parts import Repository
from ..tensors import int32
from .batched_prefill import BatchedPrefill, gpt_inputs
from .beam_check import check_beam_loop
from .cache import open_batch_cache
from .search import Search
from .sequences import DecoderOutput, Prompt, SequenceOutput
from .steps import Stepper
from .swapping import Swapping


class Decoder:
    """Prefills and decodes a batch of sequences. It implements `sequences.BatchDecoder`."""

    def __init__(self, repository: Repository) -> None:
        self._spec = repository.manifest.talker
        self._device = repository.device
        self._prompt_embedder = repository.load("prompt_embedder")
        self.slots = repository.memory_plan.cache.slots
        self.cache = open_batch_cache(repository)
        self._swapping = Swapping(self.cache)
        self._stepper = Stepper(repository, self.cache, self._swapping)
        self._sequences: dict[int, Search] = {}
        self._unread_prompts: dict[Search, Buffer] = {}  # These wait for memory, or to be read together.
        self._passed_over: list[Search] = []
        self.steps_taken = 0
        self.sequences_stepped = 0

        self._batched_prefill: BatchedPrefill | None = None
        if self._stepper.has_loop:
            gpt, gpt_on_rows = repository.spec("gpt"), self._stepper.gpt_on_rows
            self._batched_prefill = BatchedPrefill(self._device, gpt, self.cache, self.slots, gpt_on_rows)
        if repository.captures_at_start:
            if self._batched_prefill:
                self._batched_prefill.capture_cuda_graphs()
            self._stepper.capture_cuda_graphs()
            check_beam_loop(self._stepper, self._spec, self._codes_of)
            self.steps_taken = self.sequences_stepped = 0

    @property
    def waiting_slots(self) -> int:
        """Counts the slots whose sequences have had to wait for memory, and still do."""
        return sum(search.num_beams for search in self._passed_over if search in self._sequences.values())

    def prefill(self, sequence: int, prompt: Prompt) -> DecoderOutput:
        if sequence in self._sequences:
            raise InvalidInput("", f"sequence {sequence} has already started")
        search = Search(prompt.sampling, prompt.segment, self._spec)
        if search.num_beams > self.slots:
            raise InvalidInput("num_beams", f"may be at most {self.slots}, the slots of this server's cache")
        if search.num_beams > self._free_slot_count:
            raise Unavailable("every slot of the decoder's cache is in use")

        is_batched = self._is_batched(search)
        embeddings = self._embed_voice_and_text(prompt) if is_batched else self.prompt_embeddings(prompt)
        self._sequences[sequence], self._unread_prompts[search] = search, embeddings
        if not is_batched and self._swapping.has_room(search, embeddings.shape[1]):
            self._swapping.hold([*self.cache.rows, *search.rows], self._prompt_lengths, 0)
            self._read_prompts([search])
            self._free_finished()
        return self._output([sequence])

    def decode(
        self, sequences: list[int], steps: int, is_recalled: Callable[[], object] = lambda: False
    ) -> DecoderOutput:
        """It asks `is_recalled` after each run of steps, and ends early if that is true."""
        if unknown := set(sequences) - set(self._sequences):
            raise InvalidInput("sequences", f"must have been started; {sorted(unknown)} have not")
        searches = [self._sequences[sequence] for sequence in dict.fromkeys([*sequences, *self._sequences])]
        searches = [search for search in searches if not search.finish_reason]
        while steps and searches:
            steps -= self._advance(searches, min(steps, self._stepper.max_steps))
            if any(search.finish_reason for search in searches):
                self._free_finished()
                break
            if is_recalled():
                break
        return self._output(sequences)

    def release(self, sequences: list[int]) -> DecoderOutput:
        ended = [self._sequences.pop(sequence) for sequence in set(sequences) & set(self._sequences)]
        for search in ended:
            self._unread_prompts.pop(search, None)
        self._swapping.free(ended)
        return self._output([])

    def prompt_embeddings(self, prompt: Prompt) -> Buffer:
        """Returns the embeddings of the voice, the text and the start code, as [1, positions, width]."""
        start_code = {"code": int32(self._spec.start_code), "position": int32(0)}
        start = self._stepper.engines["code_embedder"].run(start_code)["rows"]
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

    def _codes_of(self, prompt: Prompt) -> list[int]:
        try:
            progress = self.prefill(0, prompt).progress
            while not progress[-1].finish_reason:
                progress += self.decode([0], prompt.sampling.max_mel_tokens).progress
        finally:
            self.release([0])
        return [code for each in progress for code in each.codes.tolist()]

    def _is_batched(self, search: Search) -> bool:
        return self._batched_prefill is not None and search.num_beams == 1

    @property
    def _prompt_lengths(self) -> dict[Search, int]:
        return {search: embeddings.shape[1] for search, embeddings in self._unread_prompts.items()}

    def _advance(self, searches: list[Search], most_steps: int) -> int:
        """Takes a run of steps for as many searches as fit, and counts the steps."""
        prompts = self._prompt_lengths
        chosen = self._swapping.choose(searches, prompts, most_steps)
        self._passed_over = [search for search in searches[1:] if search not in chosen]
        if not chosen:
            self._advance_in_turns(searches[0])
            return 1
        # Prompts that are read together are neighbours, the shortest first.
        chosen.sort(key=lambda search: prompts.get(search, 0) * self._is_batched(search))
        self._swapping.hold([row for search in chosen for row in search.rows], prompts, most_steps)
        self._read_prompts([search for search in chosen if search in prompts])
        if any(search.finish_reason for search in chosen):
            return 0
        steps = self._stepper.run(most_steps)
        self.steps_taken += steps
        self.sequences_stepped += steps * len(self.cache.rows)
        return steps

    def _advance_in_turns(self, search: Search) -> None:
        if search not in self._unread_prompts:
            self._stepper.run_in_turns(search)
            self.steps_taken += search.num_beams
            self.sequences_stepped += search.num_beams
            return
        (outputs,) = [self._read_alone(search) for _ in self._swapping.in_turns(search, self._prompt_lengths)]
        self._stepper.begin(search, outputs)

    def _read_prompts(self, searches: list[Search]) -> None:
        batched = {}
        for search in searches:
            if self._is_batched(search):
                batched[search.rows[0]] = embeddings = self._unread_prompts.pop(search)
                search.length = embeddings.shape[1]
            else:
                self._stepper.begin(search, self._read_alone(search))
        if self._batched_prefill:
            self._batched_prefill.read(batched)

    def _read_alone(self, search: Search) -> dict[str, Buffer]:
        """Only the first beam reads the prompt. The others get its cache when they fork from it."""
        embeddings = self._unread_prompts.pop(search)
        search.length = embeddings.shape[1]
        gpt = self._stepper.gpt_on_rows(self.cache.select(search.rows[:1], 1), 1)
        return gpt.run(gpt_inputs(embeddings, [search.length]))

    def _free_finished(self) -> None:
        self._swapping.free([search for search in self._sequences.values() if search.finish_reason])

    @property
    def _free_slot_count(self) -> int:
        return self.slots - sum(each.num_beams for each in self._sequences.values() if not each.finish_reason)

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
