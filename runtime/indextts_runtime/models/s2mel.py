from ..controls import MAX_INT32, Flow
from ..errors import InvalidInput
from ..s2mel import S2Mel
from ..tensors import Tensors, read_number
from .base import Host

VOICE_INPUTS = ("prompt_mel", "prompt_condition", "style")


class S2MelModel:
    def __init__(self, host: Host) -> None:
        self._max_codes = host.repository.manifest.talker.max_codes
        self._s2mel = S2Mel(host.repository)

    def __call__(self, inputs: Tensors) -> Tensors:
        if len(inputs["codes"]) > self._max_codes:
            raise InvalidInput(f"codes may be at most {self._max_codes} long")
        voice = {name: inputs[name] for name in VOICE_INPUTS}
        segment = read_number(inputs, "segment", 0, 0, MAX_INT32)
        return {
            "mel": self._s2mel.render(inputs["codes"], inputs["latents"], voice, Flow.read(inputs), segment)
        }
