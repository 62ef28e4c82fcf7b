"""Runs PersonaPlex's depformer, which samples a frame's audio codes one stream after another.

Each stream has weights of its own, and so a graph of its own. Sampled codes stay on the device until the end.
"""

from dataclasses import dataclass

import numpy as np

from ..engines.interface import Buffer, bucket, buckets_up_to
from ..engines.kv_cache import open_cache
from ..manifest.specs import MAX
from ..repository.parts import OptionalPart
from ..tensors import Tensors, float32, int32

STREAMS = 16
BATCH_BUCKETS = [1, 2, 4, 8, 16, 32]


def step_graph(stream: int) -> str:
    return f"depformer_step_{stream}"


@dataclass(frozen=True, eq=False)
class Frame:
    """Holds one row of a request: what the depformer needs to complete the codes of one audio frame."""

    text_token: int
    hidden: np.ndarray
    target: np.ndarray  # This has a code for each stream, which counts only where `provided` is true.
    provided: np.ndarray
    temperature: float
    top_k: int
    draws: np.ndarray  # The sampler takes one of these uniform numbers for each stream.
    wants_logits: bool

    @property
    def steps(self) -> int:
        """Returns how many streams to run. Provided streams at the end are skipped, except for logits."""
        return STREAMS if self.wants_logits else len(np.trim_zeros(~self.provided, "b"))


class Depformer:
    """Completes batches of frames. Every stream's graph appends one position to the same KV cache."""

    def __init__(self, part: OptionalPart) -> None:
        self._device = part.device
        self._sampler = part.load("sampler")
        spec = part.manifest.graphs[step_graph(0)]
        self.hidden_width = int(spec.inputs["hidden"][1])
        self.codes = part.manifest.sizes["codes"]
        self._max_batch_size = spec.limits[0]["frames"][MAX]

        engines = [part.load(step_graph(stream)) for stream in range(STREAMS)]
        cache = open_cache(self._device, spec, self._max_batch_size, STREAMS)
        self._replay = engines[0].replays
        if self._replay:
            self._batch_sizes = buckets_up_to(self._max_batch_size, BATCH_BUCKETS)
        else:
            self._batch_sizes = list(range(1, self._max_batch_size + 1))
        # For each batch size, every stream's engine is bound to that many slots of the cache.
        self._engines = {
            size: [cache.bind(engine, 0, size) for engine in engines] for size in self._batch_sizes
        }
        self._warm_up(capture=self._replay and part.captures_at_start)

    def run(self, frames: list[Frame]) -> list[Tensors]:
        # Frames with the most steps come first, so that the unfinished ones always fill the first slots.
        ordered = sorted(frames, key=lambda frame: -frame.steps)
        results: dict[Frame, Tensors] = {}
        for start in range(0, len(ordered), self._max_batch_size):
            batch = ordered[start : start + self._max_batch_size]
            results.update(zip(batch, self._run_batch(batch), strict=True))
        return [results[frame] for frame in frames]

    def _warm_up(self, capture: bool) -> None:
        """Runs one frame, or with `capture` every batch size, the largest first so that they share memory."""
        idle = Frame(
            text_token=0,
            hidden=np.zeros(self.hidden_width, np.float32),
            target=np.zeros(STREAMS, np.int32),
            provided=np.zeros(STREAMS, bool),
            temperature=1,
            top_k=1,
            draws=np.zeros(STREAMS, np.float32),
            wants_logits=False,
        )
        sizes = self._batch_sizes if capture else [1]
        for size in reversed(sizes):
            self.run([idle] * size)

    def _run_batch(self, batch: list[Frame]) -> list[Tensors]:
        sampled, logits = self._decode(batch)

        codes = np.array([frame.target for frame in batch], np.int32)
        for stream, buffer in sampled.items():
            # The buffer may also have rows of padding, or lack the rows of frames that had finished.
            for row, code in enumerate(self._device.to_host(buffer)[: len(batch)]):
                if not batch[row].provided[stream]:
                    codes[row, stream] = code
        results = [{"frame": frame_codes} for frame_codes in codes]

        if any(frame.wants_logits for frame in batch):
            host_logits = [self._device.to_host(buffer) for buffer in logits]
            for row, frame in enumerate(batch):
                if frame.wants_logits:
                    results[row]["logits"] = np.stack([stream_logits[row] for stream_logits in host_logits])
        return results

    def _decode(self, batch: list[Frame]) -> tuple[dict[int, Buffer], list[Buffer]]:
        """Runs the streams in turn. Returns the codes of those that were sampled, and the logits of all."""
        padding = bucket(len(batch), self._batch_sizes) - len(batch)
        padded = batch + [batch[-1]] * padding
        hidden = self._device.concatenate([frame.hidden[None] for frame in padded], axis=0)
        # Index `s` of these two describes the token before stream `s`. For stream 0 that is the text token.
        targets = np.array([[frame.text_token, *frame.target] for frame in padded], np.int32).T
        provided = np.array([[True, *frame.provided] for frame in padded]).T
        draws = np.stack([frame.draws for frame in padded], axis=1)
        controls = self._sampler_controls(padded)
        steps = np.array([frame.steps for frame in batch])

        picked: Buffer = targets[0]
        sampled: dict[int, Buffer] = {}
        logits: list[Buffer] = []
        for stream in range(steps.max()):
            unfinished = int(np.count_nonzero(steps > stream))
            size = bucket(unfinished, self._batch_sizes)
            inputs = {
                "hidden": hidden[:size],
                "picked": picked[:size],
                "target": targets[stream, :size],
                "provided": provided[stream, :size],
                "lengths": np.full(size, stream + 1, np.int32),
                "span": np.arange(stream + 1, dtype=np.int32),
            }
            outputs = self._engines[size][stream].run(inputs, self._replay)
            logits.append(outputs["logits"])
            if not provided[stream + 1, :size].all():
                sampler_inputs = {name: values[:size] for name, values in controls.items()}
                sampler_inputs["draw"] = draws[stream, :size]
                picked = self._sampler.run(sampler_inputs | outputs, self._replay)["code"]
                sampled[stream] = picked
        return sampled, logits

    def _sampler_controls(self, frames: list[Frame]) -> Tensors:
        """Returns each frame's temperature and top-k, with the repetition penalty and top-p turned off."""
        ones = np.ones(len(frames), np.float32)
        return {
            "seen": np.zeros((len(frames), self.codes), bool),
            "repetition_penalty": ones,
            "top_p": ones,
            "temperature": float32(*(frame.temperature for frame in frames)),
            "top_k": int32(*(frame.top_k for frame in frames)),
        }
