"""The GPT-2 engine with its KV cache and sampler. Neither the cache nor the logits leave it.

The live sequences always fill the first slots, so a step binds one view of the cache and copies nothing.
When a sequence ends, the last one moves into its slot.
"""

import numpy as np

from .engine import Buffer, Engine
from .errors import InvalidInput, Unavailable
from .kv_cache import KvCache, slot_count
from .repository import Repository
from .sequences import Progress, Prompt, Report
from .tensors import float32, int32

# The official code hands its sampler a prompt of this id and the start code, so both count as repeats.
PROMPT_FILLER = 1
GREEDY_BELOW = 1e-5
SAMPLER_STREAM = 1  # Keeps the sampler's draws apart from the flow noise, whose key is [seed, segment].


class Sequence:
    def __init__(self, prompt: Prompt, start_code: int, vocabulary: int) -> None:
        sampling = prompt.sampling
        greedy = sampling.temperature < GREEDY_BELOW
        self.controls = {
            "repetition_penalty": np.float32(sampling.repetition_penalty),
            "temperature": np.float32(1 if greedy else sampling.temperature),
            "top_k": np.int32(1 if greedy else sampling.top_k or vocabulary),
            "top_p": np.float32(sampling.top_p),
        }
        self.max_codes = sampling.max_mel_tokens
        self.random = np.random.RandomState([sampling.seed, prompt.segment, SAMPLER_STREAM])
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
        self._device = device = repository.device
        self._embed_prompt, self._embed_code = device.load("prompt_embedder"), device.load("code_embedder")
        self._gpt, self._sampler = device.load("gpt"), device.load("sampler")
        slots = slot_count(manifest, repository.settings)
        self._cache = KvCache(device, manifest, slots, manifest.max_positions)
        self._bound: dict[tuple[int, int], Engine] = {}
        self._sequences: dict[int, Sequence] = {}
        self._live: list[Sequence] = []  # By slot.
        self.steps_taken = 0
        self.sequences_stepped = 0

    def start(self, sequence: int, prompt: Prompt) -> Report:
        if sequence in self._sequences:
            raise InvalidInput(f"sequence {sequence} has already started")
        if len(self._live) == self._cache.slots:
            raise Unavailable("every slot of the decoder's cache is in use")
        new = Sequence(prompt, self._facts.start_code, self._facts.codes)
        rows = self.prompt_rows(prompt)
        new.length = rows.shape[1]
        self._pick([new], self._read(rows, [new], first_slot=len(self._live)))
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

    def _step(self) -> None:
        live = self._live
        last = {"code": int32(*(s.codes[-1] for s in live)), "position": int32(*(len(s.codes) for s in live))}
        for sequence in live:
            sequence.length += 1
        self._pick(live, self._read(self._embed_code.run(last)["rows"], live, first_slot=0))
        self.steps_taken += 1
        self.sequences_stepped += len(live)

    def _read(self, rows: Buffer, batch: list[Sequence], first_slot: int) -> dict[str, Buffer]:
        slots = (first_slot, len(batch))
        if slots not in self._bound:
            self._bound[slots] = self._gpt.with_state(self._cache.view(*slots))
        return self._bound[slots].run({"rows": rows, "lengths": int32(*(s.length for s in batch))})

    def _pick(self, batch: list[Sequence], scored: dict[str, Buffer]) -> None:
        inputs = {name: np.array([s.controls[name] for s in batch]) for name in batch[0].controls}
        inputs["seen"] = np.stack([s.seen for s in batch])
        inputs["draw"] = float32(*(s.random.random_sample() for s in batch))
        codes = self._device.to_host(self._sampler.run(inputs | {"logits": scored["logits"]})["code"])
        for row, (sequence, code) in enumerate(zip(batch, codes.tolist(), strict=True)):
            if code == self._facts.stop_code:
                sequence.finish_reason = "stop"
                continue
            sequence.codes.append(code)
            sequence.seen[code] = True
            if self._facts.needs_latents:
                sequence.latents.append(scored["latent"][row : row + 1])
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
