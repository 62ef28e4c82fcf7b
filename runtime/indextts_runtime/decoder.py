"""The GPT-2 engine with its KV cache and sampler. Neither the cache nor the logits leave it.

The live sequences always fill the first slots, so a step binds one view of the cache and copies nothing.
When a sequence ends, the last one moves into its slot. For an engine that replays CUDA graphs, the batch is
filled up to a bucket with idle rows, which write only to the free slots that follow.
"""

from itertools import product

import numpy as np

from .controls import Sampling
from .engines.base import Buffer, Engine, bucket
from .errors import InvalidInput, Unavailable
from .kv_cache import KvCache
from .repository import Repository
from .sequences import Progress, Prompt, Report
from .tensors import float32, int32

# The official code hands its sampler a prompt of this id and the start code, so both count as repeats.
PROMPT_FILLER = 1
GREEDY_BELOW = 1e-5
SAMPLER_STREAM = 1  # Keeps the sampler's draws apart from the flow noise, whose key is [seed, segment].
BATCH_BUCKETS = [1, 2, 4, 8, 12, 16, 24, 32, 48]
SPAN_BUCKETS = [256, 512, 768, 1024, 1536, 2048]


class Sequence:
    def __init__(self, sampling: Sampling, segment: int, start_code: int, vocabulary: int) -> None:
        greedy = sampling.temperature < GREEDY_BELOW
        self.controls = {
            "repetition_penalty": np.float32(sampling.repetition_penalty),
            "temperature": np.float32(1 if greedy else sampling.temperature),
            "top_k": np.int32(1 if greedy else sampling.top_k or vocabulary),
            "top_p": np.float32(sampling.top_p),
        }
        self.max_codes = sampling.max_mel_tokens
        self.random = np.random.RandomState([sampling.seed, segment, SAMPLER_STREAM])
        self.seen = np.zeros(vocabulary, bool)
        self.seen[[PROMPT_FILLER, start_code]] = True
        self.length = 0  # Positions in the cache.
        self.codes: list[int] = []
        self.reported = 0
        self.latents: list[Buffer] = []  # Of the codes not yet reported.
        self.finish_reason = ""


class Decoder:
    def __init__(self, repository: Repository) -> None:
        manifest = repository.manifest
        self._facts = manifest.talker
        self._device, load = repository.device, repository.load
        self._embed_prompt, self._embed_code = load("prompt_embedder"), load("code_embedder")
        self._gpt, self._sampler = load("gpt"), load("sampler")
        self._cache = KvCache(self._device, manifest, repository.memory_plan.slots)
        self._bound: dict[tuple[int, int], Engine] = {}
        self._sequences: dict[int, Sequence] = {}
        self._live: list[Sequence] = []  # By slot.
        self.steps_taken = 0
        self.sequences_stepped = 0

        self._idle = self._new_sequence(Sampling(), 0)
        self._idle.length, self._idle.codes = 1, [self._facts.start_code]
        self._replay = self._gpt.replays
        self._batches = _up_to(self._cache.slots, BATCH_BUCKETS) if self._replay else []
        self._spans = _up_to(self._facts.capacity, SPAN_BUCKETS) if self._replay else []
        if repository.records_at_start:
            for size, span in product(reversed(self._batches), reversed(self._spans)):
                self._next_codes([self._idle] * size, span)

    def start(self, sequence: int, prompt: Prompt) -> Report:
        if sequence in self._sequences:
            raise InvalidInput(f"sequence {sequence} has already started")
        if len(self._live) == self._cache.slots:
            raise Unavailable("every slot of the decoder's cache is in use")
        new = self._new_sequence(prompt.sampling, prompt.segment)
        rows = self.prompt_rows(prompt)
        new.length = rows.shape[1]
        self._accept([new], *self._read(rows, [new], len(self._live), new.length, replay=False))
        self._sequences[sequence] = new
        if not new.finish_reason:
            self._live.append(new)
        return self._report([sequence])

    def advance(self, sequences: list[int], steps: int) -> Report:
        if unknown := set(sequences) - set(self._sequences):
            raise InvalidInput(f"sequences must have been started; {sorted(unknown)} have not")
        for _ in range(steps if self._live else 0):
            self._step()
            if finished := [sequence for sequence in self._live if sequence.finish_reason]:
                self._vacate(finished)
                break
        return self._report(sequences)

    def release(self, sequences: list[int]) -> Report:
        released = [self._sequences.pop(sequence, None) for sequence in sequences]
        self._vacate([sequence for sequence in self._live if sequence in released])
        return self._report([])

    def prompt_rows(self, prompt: Prompt) -> Buffer:
        inputs = {
            "speaker_latents": prompt.speaker_latents[None],
            "emotion": prompt.emotion[None],
            "text_ids": prompt.text_ids[None],
            "language": int32(prompt.language),
        }
        start = self._embed_code.run({"code": int32(self._facts.start_code), "position": int32(0)})
        return self._device.concatenate([self._embed_prompt.run(inputs)["rows"], start["rows"]], axis=1)

    def _new_sequence(self, sampling: Sampling, segment: int) -> Sequence:
        return Sequence(sampling, segment, self._facts.start_code, self._facts.codes)

    def _step(self) -> None:
        live = self._live
        for sequence in live:
            sequence.length += 1
        idle = [self._idle] * (bucket(len(live), self._batches) - len(live))
        span = bucket(max(sequence.length for sequence in live), self._spans)
        self._accept(live, *self._next_codes(live + idle, span))
        self.steps_taken += 1
        self.sequences_stepped += len(live)

    def _next_codes(self, batch: list[Sequence], span: int) -> tuple[list[int], Buffer]:
        last = {
            "code": int32(*(s.codes[-1] for s in batch)),
            "position": int32(*(len(s.codes) for s in batch)),
        }
        return self._read(self._embed_code.run(last, self._replay)["rows"], batch, 0, span, self._replay)

    def _read(
        self, rows: Buffer, batch: list[Sequence], first_slot: int, span: int, replay: bool
    ) -> tuple[list[int], Buffer]:
        """Each sequence's next code, and the state that chose it. Only the codes leave the device."""
        slots = (first_slot, len(batch))
        if slots not in self._bound:
            self._bound[slots] = self._gpt.with_state(self._cache.view(*slots))
        inputs = {
            "rows": rows,
            "lengths": int32(*(s.length for s in batch)),
            "span": np.arange(span, dtype=np.int32),
        }
        scored = self._bound[slots].run(inputs, replay)

        inputs = {name: np.array([s.controls[name] for s in batch]) for name in batch[0].controls}
        inputs["seen"] = np.stack([s.seen for s in batch])
        inputs["draw"] = float32(*(s.random.random_sample() for s in batch))
        codes = self._sampler.run(inputs | scored, replay)["code"]
        return self._device.to_host(codes).tolist(), scored["latent"]

    def _accept(self, batch: list[Sequence], codes: list[int], latents: Buffer) -> None:
        for row, (sequence, code) in enumerate(zip(batch, codes, strict=False)):
            if code == self._facts.stop_code:
                sequence.finish_reason = "stop"
                continue
            sequence.codes.append(code)
            sequence.seen[code] = True
            if self._facts.needs_latents:
                sequence.latents.append(latents[row : row + 1])
            if len(sequence.codes) == sequence.max_codes:
                sequence.finish_reason = "length"

    def _vacate(self, leaving: list[Sequence]) -> None:
        for sequence in reversed(leaving):  # Last slot first, so that none is moved only to leave.
            slot, last = self._live.index(sequence), self._live.pop()
            if last is not sequence:
                self._cache.move(len(self._live), slot, last.length)
                self._live[slot] = last

    def _report(self, sequences: list[int]) -> Report:
        progress = []
        for number in dict.fromkeys(sequences):
            sequence = self._sequences[number]
            codes = int32(*sequence.codes[sequence.reported :])
            if sequence.latents:
                latents = self._device.to_host(self._device.concatenate(sequence.latents, axis=0))
            else:
                latents = np.zeros((len(codes), self._facts.latent_width), np.float32)
            progress.append(Progress(number, codes, latents, sequence.finish_reason))
            sequence.reported, sequence.latents = len(sequence.codes), []
            if sequence.finish_reason:
                del self._sequences[number]
        return Report(progress, self._cache.slots - len(self._live))


def _up_to(largest: int, buckets: list[int]) -> list[int]:
    return [*(size for size in buckets if size < largest), largest]
