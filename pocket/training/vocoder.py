"""Trains BigVGAN on spectra alone. A discriminator would sound better, and take days."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indextts_export.networks.bigvgan import AntiAliasedSnake, BigVgan, BigVganSize
from indextts_export.passes.lowering import lower
from indextts_runtime.audio.features import BANDS, MEL_HOP, MEL_WINDOW, slaney_filters

from ..corpus import Corpus
from .loop import Run

SIZE = BigVganSize(
    mels=BANDS,
    width=256,
    rates=[2, 2, 4, 4, 4],
    upsample_kernels=[4, 4, 8, 8, 8],
    block_kernels=[3],
    block_dilations=[[1, 3]],
    log_scale=True,
    final_bias=False,
    final_tanh=False,
)
FILTERS = torch.tensor(slaney_filters(), dtype=torch.float32)
NOISE_FLOOR = 3e-4  # Digital silence would be far from all else on a log scale.
MEL_MEAN, MEL_SPREAD = -6, 2.5


def spectrum(samples: Tensor, window: int, hop: int) -> Tensor:
    """Returns [batch, frames, bins] magnitudes, with the noise floor."""
    padded = F.pad(samples, ((window - hop) // 2,) * 2, mode="reflect")
    bins = torch.fft.rfft(padded.unfold(1, window, hop) * torch.hann_window(window))
    return (bins.real.square() + bins.imag.square() + NOISE_FLOOR**2 * window * 3 / 8).sqrt()


def log_mel(samples: Tensor, hop: int = MEL_HOP) -> Tensor:
    return (spectrum(samples, MEL_WINDOW, hop) @ FILTERS).log()


class PlainSnake(nn.Module):
    """Computes what `AntiAliasedSnake` does when its filters let all through, at a fraction of the cost."""

    def __init__(self, snake: AntiAliasedSnake) -> None:
        super().__init__()
        # Each filter gets a single tap, so the exported network computes the same as this one.
        snake.up_filter.data[..., 5] = 0.5
        snake.down_filter.data[..., 5] = 1
        self.frequency, self.damping = snake.frequency, snake.damping

    def forward(self, x: Tensor, lengths: None) -> Tensor:
        wave = (x * self.frequency.exp()[:, None]).sin()
        return x + wave * wave * (-self.damping).exp()[:, None]


def train_vocoder(corpus: Corpus, run: Run) -> BigVgan:
    vocoder = BigVgan(SIZE)
    vocoder.enter.weight.data /= MEL_SPREAD
    vocoder.enter.bias.data -= MEL_MEAN * vocoder.enter.weight.data.sum((1, 2))  # type: ignore[union-attr]
    vocoder.leave.weight.data /= 10
    quick = lower(vocoder, {AntiAliasedSnake: PlainSnake})

    def loss_of(random: np.random.Generator) -> Tensor:
        start = random.integers(MEL_HOP)
        true = torch.tensor(corpus.sound(corpus.excerpts(random, 12, 10)))[:, start:][:, : 32 * MEL_HOP]
        mel = log_mel(true)
        made = quick(mel + 0.1 * random.random() * torch.randn_like(mel))  # The flow model errs too.
        # The hops differ from the vocoder's own, or it would hide its faults between the frames.
        loss = F.l1_loss(log_mel(made, 150), log_mel(true, 150))
        for window, hop in ((256, 100), (1024, 300)):
            loss += F.l1_loss(spectrum(made, window, hop) ** 0.3, spectrum(true, window, hop) ** 0.3)
        return loss

    run.fit(quick, loss_of, 2e-3)
    return vocoder
