"""Turns speech into a speaker embedding of length 1."""

import warnings
from collections.abc import Callable

import numpy as np
import torch
from transformers import AutoFeatureExtractor, AutoModelForAudioXVector

from ..errors import CommandError
from .pretrained import DEVICE, load
from .takes import JUDGE_RATE

Embed = Callable[[np.ndarray], np.ndarray]
# Resemblyzer's own list of requirements needs a compiler, and a setuptools that still has pkg_resources.
INSTALL_RESEMBLYZER = "pip install librosa webrtcvad-wheels && pip install --no-deps resemblyzer"


def speaker_model(name: str) -> Embed | None:
    if name == "none":
        return None
    return _resemblyzer() if name == "resemblyzer" else _x_vectors(name)


def _x_vectors(name: str) -> Embed:
    features = load(AutoFeatureExtractor, name, "--speaker-model")
    model = load(AutoModelForAudioXVector, name, "--speaker-model").to(DEVICE)

    @torch.inference_mode()
    def embed(samples: np.ndarray) -> np.ndarray:
        inputs = features(samples, sampling_rate=JUDGE_RATE, return_attention_mask=False, return_tensors="pt")
        vector = model(**inputs.to(DEVICE, model.dtype)).embeddings[0].double()
        return (vector / vector.norm()).cpu().numpy()

    return embed


def _resemblyzer() -> Embed:
    try:
        with warnings.catch_warnings(action="ignore"):  # It imports SciPy by deprecated names.
            from resemblyzer import VoiceEncoder, preprocess_wav
    except ImportError as error:
        raise CommandError(f"--speaker-model resemblyzer needs: {INSTALL_RESEMBLYZER}") from error
    encoder = VoiceEncoder(DEVICE, verbose=False)
    # Silence cannot be brought to the level that it wants.
    return lambda samples: encoder.embed_utterance(preprocess_wav(samples) if samples.any() else samples)
