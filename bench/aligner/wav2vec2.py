"""Recognises and times English with wav2vec 2.0, which shares nothing with Whisper."""

from typing import Any

import numpy as np
import torch
from transformers import Wav2Vec2ForCTC, Wav2Vec2Processor

from indextts_runtime.audio.features import ENCODER_RATE, SAMPLE_RATE
from indextts_runtime.audio.resample import resample

NAME = "facebook/wav2vec2-base-960h"
FRAME_SECONDS = 0.02


class Wav2Vec2:
    """Transcribes greedily. A word runs from the frame of its first letter to that of its last."""

    def __init__(self) -> None:
        self._processor: Any = Wav2Vec2Processor.from_pretrained(NAME)
        self._model = Wav2Vec2ForCTC.from_pretrained(NAME)

    def transcribe(self, audio: np.ndarray) -> tuple[list[str], np.ndarray]:
        samples = resample(np.pad(audio, (0, SAMPLE_RATE // 10)), SAMPLE_RATE, ENCODER_RATE)
        with torch.no_grad():
            logits = self._model(
                **self._processor(samples, sampling_rate=ENCODER_RATE, return_tensors="pt")
            ).logits
        words = self._processor.decode(logits[0].argmax(-1), output_word_offsets=True).word_offsets
        frames = np.array([[word["start_offset"], word["end_offset"]] for word in words])
        return [word["word"].lower() for word in words], frames * FRAME_SECONDS
