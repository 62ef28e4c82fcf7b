"""The `audio_features` model is the first half of `voice_encoder`, and runs on the CPU."""

from ..audio.clip import clip_features
from ..hosting.interfaces import Host
from ..inputs.clips import read_clip
from ..tensors import Tensors, read_string, strings


class AudioFeaturesModel:
    """Decodes a clip, and computes the features that the conditioning encoders read."""

    def __init__(self, host: Host) -> None:
        pass

    def __call__(self, inputs: Tensors) -> Tensors:
        clip = read_clip(inputs, "clip") or b""
        features, warnings = clip_features(clip, read_string(inputs, "input_name"))
        return features | {"warnings": strings(*warnings)}
