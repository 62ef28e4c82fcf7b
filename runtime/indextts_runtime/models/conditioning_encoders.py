"""The `conditioning_encoders` model is the second half of `voice_encoder`, and runs its networks."""

import hashlib

import numpy as np

from ..hosting.interfaces import Host
from ..hosting.recent import UNUSED_VOICE_SECONDS, Recent
from ..settings import MEBIBYTE
from ..tensors import Tensors, read_array, read_string
from ..voices.encoders import ConditioningEncoders

# An ensemble waits for every output, so those that an emotion clip lacks are sent empty.
ABSENT = {
    "style": np.zeros(0, np.float32),
    "speaker_latents": np.zeros((0, 0), np.float32),
    "prompt_condition": np.zeros((0, 0), np.float32),
}
# `tts` and `tts_stream` each cache their clips. The latest are kept here too, so that the two share them.
RECENT_MB = 32


class ConditioningEncodersModel:
    """Checks a clip's features, and encodes them as a voice or only as an emotion."""

    def __init__(self, host: Host) -> None:
        self._encoders = ConditioningEncoders(host.repository)
        max_bytes = min(RECENT_MB, host.repository.settings.voice_cache_mb) * MEBIBYTE
        self._recent = Recent[Tensors](max_bytes, UNUSED_VOICE_SECONDS, _size)
        graphs = host.repository.manifest.graphs
        self._shapes = {
            "w2v_input": graphs["semantic_encoder"].shape_of("w2v_input"),
            "fbank": graphs["style_encoder"].shape_of("fbank"),
            "prompt_mel": graphs["flow_context"].shape_of("prompt_mel"),
        }

    def __call__(self, inputs: Tensors) -> Tensors:
        clip = {name: read_array(inputs, name, *shape) for name, shape in self._shapes.items()}
        clip["w2v_mask"] = read_array(inputs, "w2v_mask", len(clip["w2v_input"]))
        emotion_only = read_string(inputs, "input_name") == "emo_audio"
        key = hashlib.sha256(b"".join(tensor.tobytes() for tensor in clip.values())).digest(), emotion_only
        if (encoded := self._recent.get(key)) is None:
            encoded = self._encoders.encode(clip, emotion_only)
            self._recent.put(key, encoded)
        return ABSENT | encoded


def _size(tensors: Tensors) -> int:
    return sum(tensor.nbytes for tensor in tensors.values())
