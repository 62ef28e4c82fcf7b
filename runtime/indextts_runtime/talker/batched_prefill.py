"""Prefills several prompts at once, for an engine that replays CUDA graphs.

A prompt is read without its start code, and padded at its end to a bucket. Attention is causal, so the
padding changes nothing before it, and decode steps overwrite what it leaves in the cache. The first of those
steps takes the start code, and samples the first code.
"""

from collections.abc import Callable, Mapping
from itertools import product

import numpy as np

from ..engines.interface import Buffer, Device, Engine, bucket
from ..engines.kv_cache import PREFILL_SPAN
from ..manifest.specs import GraphSpec
from ..tensors import int32
from .cache.interface import BatchCache
from .search import Row

BATCH_SIZES = [4, 2, 1]
# Reading the weights takes most of the time at these lengths, so few buckets will do.
LENGTH_BUCKETS = [48, 96, 160]


def gpt_inputs(embeddings: Buffer, lengths: list[int]) -> dict[str, Buffer]:
    """Returns the inputs with which GPT-2 reads `embeddings`, after which its sequences have `lengths`."""
    return {"rows": embeddings, "lengths": int32(*lengths), "span": np.arange(max(lengths), dtype=np.int32)}


class BatchedPrefill:
    """Reads prompts into rows of a KV cache."""

    def __init__(
        self,
        device: Device,
        spec: GraphSpec,
        cache: BatchCache,
        slots: int,
        gpt_on_rows: Callable[[int, int], Engine],
    ) -> None:
        self._device, self._cache, self._gpt_on_rows = device, cache, gpt_on_rows
        self._width = int(spec.inputs["rows"][-1])
        # A CUDA graph is tied to the slots that it writes, but with a table of pages it can write any.
        self._replays = spec.is_paged
        # These are the pairs of batch size and length, the largest first.
        self._shapes = []
        for count, length in product(BATCH_SIZES, reversed(LENGTH_BUCKETS)):
            shapes = {"rows": (count, length, self._width), "lengths": (count,), "span": (PREFILL_SPAN,)}
            if count <= slots and spec.profile_for(shapes) is not None:
                self._shapes.append((count, length))

    def read(self, prompts: Mapping[Row, Buffer]) -> None:
        """Reads the prompts of neighbouring rows, the shortest first. Each is [1, positions, width]."""
        rows = list(prompts)
        while rows:
            for count in BATCH_SIZES:
                batch = rows[:count]
                length = bucket(max(prompts[row].shape[1] for row in batch), LENGTH_BUCKETS)
                if (len(batch), length) in self._shapes:
                    padded = self._device.zeros((len(batch), length, self._width), "float32")
                    for index, row in enumerate(batch):
                        padded[index, : prompts[row].shape[1]] = prompts[row][0]
                    self._run(batch, padded, self._replays)
                    break
            else:  # A long prompt is read alone.
                self._run(batch, prompts[batch[0]], replay=False)
            del rows[: len(batch)]

    def capture_cuda_graphs(self) -> None:
        for count, length in self._shapes if self._replays else []:
            self._run([], self._device.zeros((count, length, self._width), "float32"), replay=True)

    def _run(self, rows: list[Row], embeddings: Buffer, replay: bool) -> None:
        count, length, _ = embeddings.shape
        gpt = self._gpt_on_rows(self._cache.select(rows, count), count)
        gpt.run(gpt_inputs(embeddings, [length] * count), replay)
