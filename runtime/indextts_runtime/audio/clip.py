"""What the `audio_features` model computes."""

import numpy as np

from .decode import decode
from .features import ENCODER_RATE, SAMPLE_RATE, encoder_inputs, mel_spectrogram
from .resample import resample


def clip_features(data: bytes, name: str) -> tuple[dict[str, np.ndarray], list[str]]:
    """The features of the clip sent as input `name`, and warnings about it."""
    clip = decode(data, name)
    at_model_rate = resample(clip.samples, clip.rate, SAMPLE_RATE)
    # The official code takes an emotion clip straight to 16 kHz, but a voice by way of 22,050 Hz.
    samples, rate = (clip.samples, clip.rate) if name == "emo_audio" else (at_model_rate, SAMPLE_RATE)
    features = encoder_inputs(resample(samples, rate, ENCODER_RATE))
    return features | {"prompt_mel": mel_spectrogram(at_model_rate)}, clip.warnings(name)
