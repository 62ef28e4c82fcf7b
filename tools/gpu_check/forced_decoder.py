"""Runs the decoder with teacher forcing and returns its logits, so that a flipped code cannot spread."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from indextts_runtime.engines.interface import Buffer
from indextts_runtime.inputs.params import SamplingParams
from indextts_runtime.repository.parts import Repository
from indextts_runtime.talker.decoder import Decoder
from indextts_runtime.talker.sequences import Prompt


class ForcedDecoder:
    """The runtime's decoder, with a sampler that picks given codes and keeps the logits.

    The decoder gets this object as its repository, and gets it again when it loads the sampler.
    """

    captures_at_start = False  # It needs few of the buckets, and captures those when it meets them.
    replays = False

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._picks: deque[np.ndarray] = deque()
        self._logits: list[np.ndarray] = []
        self._decoder = Decoder(cast(Repository, self))
        self.slots = self._decoder.slots

    def __getattr__(self, name: str) -> Any:
        return getattr(self._repository, name)

    def load(self, graph: str) -> Any:
        return self if graph == "sampler" else self._repository.load(graph)

    def run(
        self, inputs: Mapping[str, Buffer], replay: bool = False, release_memory: bool = False
    ) -> dict[str, Buffer]:
        """Stands in for one run of the sampler."""
        device = self._repository.device
        picks = self._picks.popleft()
        logits = device.to_host(inputs["logits"])
        self._logits.append(logits[: len(picks)].copy())  # The other rows only fill a bucket.
        return {"code": device.concatenate([np.resize(picks, len(logits))], 0)}

    def logits(self, prompts: Sequence[Prompt], picks: np.ndarray) -> np.ndarray:
        """Decodes the prompts as one batch, given [prompts, steps] picks. The logits have a third axis."""
        count, steps = picks.shape
        picks = picks.astype(np.int32)
        # The sampler runs once for each prompt's prefill, and then once for each decode step of the batch.
        self._picks = deque([*picks[:, :1], *picks.T[1:]])
        self._logits = []
        for number, prompt in enumerate(prompts):
            self._decoder.prefill(number, replace(prompt, sampling=SamplingParams(max_mel_tokens=steps)))
        if steps > 1:
            self._decoder.decode(list(range(count)), steps - 1)
        first_step = np.concatenate(self._logits[:count])
        return np.stack([first_step, *self._logits[count:]], axis=1)
