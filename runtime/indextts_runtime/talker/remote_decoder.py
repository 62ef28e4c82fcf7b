"""Lets the scheduler reach the decoder, which runs in another model's process."""

import numpy as np

from ..hosting.interfaces import Host
from ..tensors import Tensors, int32, int64
from .decoder_tensors import prompt_tensors, read_output
from .sequences import DecoderOutput, Prompt


class RemoteDecoder:
    """Calls the `gpt_decoder` model. A step serves many jobs, so its calls name sequences and no job."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def prefill(self, sequence: int, prompt: Prompt) -> DecoderOutput:
        return self._call([sequence], prompt_tensors(prompt))

    def decode(self, sequences: list[int], steps: int) -> DecoderOutput:
        return self._call(sequences, {"steps": int32(steps)})

    def release(self, sequences: list[int]) -> DecoderOutput:
        return self._call(sequences, {"release": np.array([True])})

    def _call(self, sequences: list[int], inputs: Tensors) -> DecoderOutput:
        return read_output(self._host.call("gpt_decoder", "batch", inputs | {"sequences": int64(*sequences)}))
