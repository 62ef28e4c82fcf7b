"""Decodes a reference clip and computes its features, which is the work of the `audio_features` model."""

import numpy as np

from .decode import decode
from .features import ENCODER_RATE, SAMPLE_RATE, encoder_inputs, mel_spectrogram
from .resample import resample


def clip_features(data: bytes, name: str) -> tuple[dict[str, np.ndarray], list[str]]:
    """Returns the features of the clip that was sent as the input `name`, and any warnings about it."""
    clip = decode(data, name)
    at_model_rate = resample(clip.samples, clip.rate, SAMPLE_RATE)
    # The official code takes an emotion clip straight to 16 kHz, but a voice by way of 22,050 Hz.
    if name == "emo_audio":
        at_encoder_rate = resample(clip.samples, clip.rate, ENCODER_RATE)
    else:
        at_encoder_rate = resample(at_model_rate, SAMPLE_RATE, ENCODER_RATE)
    features = encoder_inputs(at_encoder_rate)
    return features | {"prompt_mel": mel_spectrogram(at_model_rate)}, clip.warnings(name)
