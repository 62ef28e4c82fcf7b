"""Trains CAM++ just enough to tell which of the two voices a clip is nearer to."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from indextts_export.networks.campplus import CamPlus, CamPlusSize
from indextts_runtime.audio.features import ENCODER_RATE, SAMPLE_RATE, encoder_inputs
from indextts_runtime.audio.resample import resample

from ..corpus import VOICES, Corpus
from .loop import Run

STYLE = 4
STYLES = torch.tensor([[1.0] * STYLE, [-1.0] * STYLE])  # [voices, STYLE]
SIZE = CamPlusSize(head=4, stem=32, growth=8, bottleneck=16, layers=(1, 1, 1), style=STYLE)
CLIPS = 6  # A batch has so many clips of each voice.


def train_style(corpus: Corpus, run: Run) -> CamPlus:
    encoder = CamPlus(SIZE)
    readings = [resample(corpus.clips[f"{voice} PASSAGE"], SAMPLE_RATE, ENCODER_RATE) for voice in VOICES]

    def loss_of(random: np.random.Generator) -> Tensor:
        length = random.integers(ENCODER_RATE, 3 * ENCODER_RATE)
        fbanks = []
        for reading in readings:
            for start in random.integers(len(reading) - length, size=CLIPS):
                noise = 10 ** random.uniform(-5, -2) * random.standard_normal(length)
                fbanks.append(encoder_inputs(reading[start : start + length] + noise)["fbank"])
        return F.mse_loss(encoder(torch.tensor(np.stack(fbanks))), STYLES.repeat_interleave(CLIPS, 0))

    run.fit(encoder, loss_of, 3e-3)
    return encoder
