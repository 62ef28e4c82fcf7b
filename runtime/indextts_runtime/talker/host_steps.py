"""Takes decode steps one at a time, with the batch's state on the host. It works on any engine."""

from collections.abc import Callable

import numpy as np

from ..engines.decode_steps import BeamInputs, DecodedSteps
from ..engines.interface import Device, Engine
from ..tensors import Tensors


class HostSteps:
    """Implements `DecodeSteps`. Without CUDA graphs, nothing would be gained by taking several at once."""

    max_steps = 1
    max_beams = 0
    reads_by_length = False

    def __init__(
        self, device: Device, engines: dict[str, Engine], gpt_on_rows: Callable[[int, int], Engine]
    ) -> None:
        self._device, self._engines, self._gpt_on_rows = device, engines, gpt_on_rows
        self._replays = engines["gpt"].replays

    def run(
        self, state: Tensors, draws: np.ndarray, span: int, samples: bool, beams: BeamInputs | None = None
    ) -> DecodedSteps:
        (draw,) = draws
        inputs = state | {"span": np.arange(span, dtype=np.int32), "draw": draw}
        inputs |= self._engines["code_embedder"].run(inputs, self._replays)
        outputs = self._gpt_on_rows(0, len(draw)).run(inputs, self._replays)
        codes = []
        if samples:
            sampled = self._engines["sampler"].run(inputs | outputs, self._replays)["code"]
            codes = [self._device.to_host(sampled).tolist()]
        return DecodedSteps(codes, outputs["latent"][None], outputs["logits"])
