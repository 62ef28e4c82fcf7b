import numpy as np

from ..encoders import ConditioningEncoders
from ..tensors import Tensors, read_string
from .base import Host

# An ensemble waits for every output, so those that an emotion clip lacks are sent empty.
ABSENT = {
    "style": np.zeros(0, np.float32),
    "speaker_latents": np.zeros((0, 0), np.float32),
    "prompt_condition": np.zeros((0, 0), np.float32),
}


class ConditioningEncodersModel:
    def __init__(self, host: Host) -> None:
        self._encoders = ConditioningEncoders(host.repository)

    def __call__(self, inputs: Tensors) -> Tensors:
        return ABSENT | self._encoders.encode(inputs, read_string(inputs, "input_name") == "emo_audio")
