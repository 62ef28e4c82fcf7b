"""Reads the stored prompt into the KV cache in each way that serving can, and checks the next step."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from ..engines.interface import Engine, buckets_up_to
from ..engines.self_check import ReferenceCase, relative_error
from ..manifest.specs import MAX, MIN, OPT
from ..repository.cache_plan import SPAN_BUCKETS
from ..repository.parts import Repository
from ..talker.batched_prefill import LENGTH_BUCKETS, gpt_inputs
from ..talker.cache import open_batch_cache
from ..tensors import Tensors


class DecoderProbes:
    """Works on a cache like the decoder's own, whose rows it names by numbers."""

    def __init__(self, repository: Repository, gpt: Engine, cases: list[ReferenceCase]) -> None:
        self._device, self._gpt, self._spec = repository.device, gpt, repository.spec("gpt")
        self._plan, self._cache = repository.memory_plan.cache, open_batch_cache(repository)
        # In the first step, one sequence follows the prompt. Any other begins at position 0.
        prefill, self._step = cases[:2]
        self._prompt = prefill.inputs["rows"]
        self._positions = self._prompt.shape[1]

    def errors(self) -> Iterator[tuple[str, float]]:
        """Names each shape, and gives the relative error there."""
        for profile in [each for each in self._spec.limits if each["rows"][MAX] > 1]:
            lengths = {*profile["rows"][OPT:], *LENGTH_BUCKETS}
            sizes = range(profile["sequences"][MIN], min(profile["sequences"][MAX], self._plan.slots) + 1)
            for size, length in product(sizes, sorted(x for x in lengths if x <= profile["rows"][MAX])):
                self._clear(size, length)
                self._read_prompt(size, length)
                step = self._step.with_batch(self._spec, 1).with_batch(self._spec, size)
                yield f"a prefill of {size} by {length}", self._step_error(step, self._positions + 1)
        yield "the longest prompt", self._long_sequence_error()

        for size in self._plan.batch_sizes:
            self._clear(size, self._positions)
            self._read_prompt(1, self._positions)
            # The rows that follow the prompt fork from it, as beams do.
            followers = range(0, size, self._step.batch)
            self._cache.reorder(followers, [0] * len(followers), self._positions, 0)
            step = self._step.with_batch(self._spec, size)
            for span in buckets_up_to(self._cache.longest(size), SPAN_BUCKETS):
                if span > self._positions:
                    yield f"a step of {size} by {span}", self._step_error(step, span)

    def _clear(self, size: int, length: int) -> None:
        self._cache.free(self._cache.rows)
        self._cache.reserve(dict.fromkeys(range(size), max(length, self._positions + 1)))

    def _read_prompt(self, size: int, length: int) -> None:
        """Prefills `length` positions, with padding after the prompt. What does not fit is read by steps."""
        prompts = self._prompt.repeat(size, 0)
        self._run(
            np.pad(prompts[:, :length], [(0, 0), (0, max(0, length - self._positions)), (0, 0)]), length
        )
        for position in range(length, self._positions):
            self._run(prompts[:, position : position + 1], position + 1)

    def _step_error(self, step: ReferenceCase, span: int) -> float:
        inputs = step.inputs | {"span": np.arange(span, dtype=np.int32)}
        return self._compare(self._outputs(inputs), step.outputs)

    def _long_sequence_error(self) -> float:
        """Compares a decode step with a prefill that includes it, as no stored case is this long."""
        length = max(profile["rows"][MAX] for profile in self._spec.limits)
        rows = self._prompt.take(range(length), 1, mode="wrap")
        self._clear(1, length)
        prefilled = self._run(rows, length)
        return self._compare(self._run(rows[:, -1:], length), prefilled) / 2  # Each side has its own error.

    def _run(self, rows: np.ndarray, length: int) -> Tensors:
        return self._outputs(gpt_inputs(rows, [length] * len(rows)))

    def _outputs(self, inputs: Tensors) -> Tensors:
        count = len(inputs["rows"])
        gpt = self._cache.memory.bind(self._gpt, self._cache.select(range(count), count), count)
        return {name: self._device.to_host(buffer) for name, buffer in gpt.run(inputs).items()}

    def _compare(self, actual: Tensors, expected: Tensors) -> float:
        return float(np.max([relative_error(actual[name], array) for name, array in expected.items()]))
