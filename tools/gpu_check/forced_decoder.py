"""Reads given codes into the decoder and returns its logits, so that a flipped code cannot spread."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from indextts_runtime.engines.interface import Buffer
from indextts_runtime.inputs.params import SamplingParams
from indextts_runtime.repository.parts import Repository
from indextts_runtime.talker.decoder import Decoder
from indextts_runtime.talker.sequences import Prompt


class ForcedDecoder:
    """To the runtime's decoder it is the repository, and also the sampler."""

    captures_at_start = False  # It needs few of the buckets, and records those when it meets them.
    replays = False

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._picks: deque[np.ndarray] = deque()
        self._logits: list[np.ndarray] = []
        owner: Any = self
        self._decoder = Decoder(owner)
        self.slots = self._decoder.slots

    def __getattr__(self, name: str) -> Any:
        return getattr(self._repository, name)

    def load(self, graph: str) -> Any:
        return self if graph == "sampler" else self._repository.load(graph)

    def run(
        self, inputs: Mapping[str, Buffer], replay: bool = False, release_memory: bool = False
    ) -> dict[str, Buffer]:
        picks, device = self._picks.popleft(), self._repository.device
        logits = device.to_host(inputs["logits"])
        self._logits.append(logits[: len(picks)].copy())  # The other rows only fill a bucket.
        return {"code": device.concatenate([np.resize(picks, len(logits))], 0)}

    def logits(self, prompts: Sequence[Prompt], picks: np.ndarray) -> np.ndarray:
        """Decodes the prompts as one batch. `picks` is [prompts, steps], and the result has a third axis."""
        count, steps = picks.shape
        picks, numbers = picks.astype(np.int32), list(range(count))
        self._picks, self._logits = deque([*picks[:, :1], *picks.T[1:]]), []
        for number, prompt in enumerate(prompts):
            self._decoder.prefill(number, replace(prompt, sampling=SamplingParams(max_mel_tokens=steps)))
        if steps > 1:
            self._decoder.decode(numbers, steps - 1)
        return np.stack([np.concatenate(self._logits[:count]), *self._logits[count:]], axis=1)
