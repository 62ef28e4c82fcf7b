"""Prefills several prompts at once, as a CUDA graph, for an engine that replays those.

A prompt is read without its start code, and padded at its end to a bucket. Attention is causal, so the
padding changes nothing before it, and decode steps overwrite what it leaves in the cache. The first of those
steps takes the start code, and samples the first code.

A CUDA graph is tied to the slots that it writes. So a batch is read into the cache's last slots, which are
free whenever there is room for it, and each prompt then moves to the first free slot.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from ..engines.interface import Buffer, Device, Engine, bucket
from ..engines.kv_cache import KvCache
from ..manifest.specs import GraphSpec
from ..tensors import int32

BATCH_SIZES = [4, 2, 1]
# Reading the weights takes most of the time at these lengths, so few buckets will do.
LENGTH_BUCKETS = [48, 96, 160]


def gpt_inputs(embeddings: Buffer, lengths: list[int]) -> dict[str, Buffer]:
    """Returns the inputs with which GPT-2 reads `embeddings`, after which its sequences have `lengths`."""
    return {"rows": embeddings, "lengths": int32(*lengths), "span": np.arange(max(lengths), dtype=np.int32)}


class BatchedPrefill:
    """Reads prompts into the free slots of a KV cache."""

    def __init__(
        self, device: Device, spec: GraphSpec, cache: KvCache, gpt_on_slots: Callable[[int, int], Engine]
    ) -> None:
        self._device, self._cache, self._gpt_on_slots = device, cache, gpt_on_slots
        self._width = int(spec.inputs["rows"][-1])
        # These are the pairs of batch size and length that are captured, the largest first.
        self._shapes = []
        for count, length in product(BATCH_SIZES, reversed(LENGTH_BUCKETS)):
            shapes = {"rows": (count, length, self._width), "lengths": (count,), "span": (length,)}
            if count <= cache.slots and spec.profile_for(shapes) is not None:
                self._shapes.append((count, length))

    def read(self, prompts: list[Buffer], first_slot: int) -> int:
        """Reads the first prompts that share a batch, and counts them. Each is [1, positions, width]."""
        for count in BATCH_SIZES:
            batch = prompts[:count]
            length = bucket(max(prompt.shape[1] for prompt in batch), LENGTH_BUCKETS)
            if (len(batch), length) in self._shapes:
                break
        else:  # A long prompt is read alone, straight into its slot.
            self._run(prompts[0], first_slot, replay=False)
            return 1

        padded = self._device.zeros((len(batch), length, self._width), "float32")
        for row, prompt in enumerate(batch):
            padded[row, : prompt.shape[1]] = prompt[0]
        last_slots = self._cache.slots - len(batch)
        self._run(padded, last_slots, replay=True)
        if last_slots != first_slot:
            for row, prompt in enumerate(batch):
                self._cache.move(last_slots + row, first_slot + row, prompt.shape[1])
        return len(batch)

    def capture_cuda_graphs(self) -> None:
        for count, length in self._shapes:
            zeros = self._device.zeros((count, length, self._width), "float32")
            self._run(zeros, self._cache.slots - count, replay=True)

    def _run(self, embeddings: Buffer, first_slot: int, replay: bool) -> None:
        count, length, _ = embeddings.shape
        self._gpt_on_slots(first_slot, count).run(gpt_inputs(embeddings, [length] * count), replay)
