"""Keeps what the server's own jobs have sent to `s2mel`, so that their later calls need not send it again."""

import numpy as np

from indextts_protocol.errors import Reason

from ..errors import InvalidInput
from ..hosting.recent import Recent
from ..tensors import Tensors, read_string
from .mel_request import VOICE_INPUTS

FORGET_SECONDS = 30
TALKER_OUTPUTS = ("codes", "latents")


class KeptInputs:
    """A voice, which takes up to 3 MB, is kept by its `voice_id`. A stream's codes are kept by its job."""

    def __init__(self, most_jobs: int) -> None:
        self._voices = Recent[Tensors](most_jobs, FORGET_SECONDS)
        self._codes = Recent[Tensors](most_jobs, FORGET_SECONDS)

    def completed(self, job: str, inputs: Tensors) -> Tensors:
        """Returns the call with all that it left out. If any of that is forgotten, it must be sent again."""
        if voice_id := read_string(inputs, "voice_id"):
            inputs = (self._voices.get(voice_id) or {}) | inputs
            if not all(name in inputs for name in VOICE_INPUTS):
                raise _forgotten("prompt_mel")
            self._voices.put(voice_id, {name: inputs[name] for name in VOICE_INPUTS})
        kept = self._codes.take(job)
        if "codes_sent" in inputs:
            if not kept or len(kept["codes"]) != inputs["codes_sent"][0]:
                raise _forgotten("codes")
            inputs = inputs | {name: np.concatenate([kept[name], inputs[name]]) for name in TALKER_OUTPUTS}
        if "keep_codes" in inputs:
            self._codes.put(job, {name: inputs[name] for name in TALKER_OUTPUTS})
        return inputs


def _forgotten(name: str) -> InvalidInput:
    return InvalidInput(name, "must be sent again", Reason.FORGOTTEN)
