"""Computes the spectral features of a clip, as the official code does."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

SAMPLE_RATE = 22050
BANDS = 80
MEL_WINDOW = 1024
MEL_HOP = 256

ENCODER_RATE = 16000
FBANK_WINDOW = 400
FBANK_HOP = 160
FBANK_FFT = 512
PRE_EMPHASIS = 0.97
WHISPER_RANGE = 8  # Whisper's features span this many powers of ten.


def mel_spectrogram(samples: np.ndarray) -> np.ndarray:
    """Returns the log mel, [frames, 80], of 22,050 Hz audio. S2Mel makes this form, and BigVGAN reads it."""
    padded = np.pad(samples.astype(np.float64), (MEL_WINDOW - MEL_HOP) // 2, mode="reflect")
    frames = sliding_window_view(padded, MEL_WINDOW)[::MEL_HOP] * np.hanning(MEL_WINDOW + 1)[:-1]
    magnitude = np.sqrt(np.abs(np.fft.rfft(frames)) ** 2 + 1e-9)
    return np.log(np.maximum(magnitude @ slaney_filters(), 1e-5)).astype(np.float32)


def encoder_inputs(samples: np.ndarray) -> dict[str, np.ndarray]:
    """Returns the inputs of CAM++ and w2v-BERT for 16 kHz audio. Both start from Kaldi's filter banks."""
    energies = _kaldi_energies(samples)
    floor = np.finfo(np.float32).eps
    fbank = np.log(np.maximum(energies, floor))
    # w2v-BERT measures samples as 16-bit integers, which matters only where the floor applies.
    bands = np.log(np.maximum(energies * 32768.0**2, floor))
    bands = (bands - bands.mean(0)) / np.sqrt(bands.var(0, ddof=1) + 1e-7)
    # w2v-BERT reads frames in pairs. An odd last frame is paired with ones, and the pair is masked.
    paired = np.pad(bands, ((0, len(bands) % 2), (0, 0)), constant_values=1).reshape(-1, 2 * BANDS)
    return {
        "fbank": (fbank - fbank.mean(0)).astype(np.float32),
        "w2v_input": paired.astype(np.float32),
        "w2v_mask": np.arange(len(paired)) < len(bands) // 2,
    }


def whisper_features(samples: np.ndarray, bands: int) -> np.ndarray:
    """Returns Whisper's log mel, [frames, bands], of 16 kHz audio."""
    padded = np.pad(samples, FBANK_WINDOW // 2, mode="reflect")
    frames = sliding_window_view(padded, FBANK_WINDOW)[::FBANK_HOP][:-1] * np.hanning(FBANK_WINDOW + 1)[:-1]
    energies = np.abs(np.fft.rfft(frames)) ** 2 @ slaney_filters(ENCODER_RATE, FBANK_WINDOW, bands)
    levels = np.log10(np.maximum(energies, 1e-10))
    return (np.maximum(levels, levels.max() - WHISPER_RANGE) / 4 + 1).astype(np.float32)


def _kaldi_energies(samples: np.ndarray) -> np.ndarray:
    frames = sliding_window_view(samples.astype(np.float64), FBANK_WINDOW)[::FBANK_HOP]
    frames = frames - frames.mean(1, keepdims=True)
    frames = frames - PRE_EMPHASIS * np.pad(frames, ((0, 0), (1, 0)), mode="edge")[:, :-1]
    spectrum = np.fft.rfft(frames * np.hanning(FBANK_WINDOW) ** 0.85, FBANK_FFT)
    return np.abs(spectrum) ** 2 @ _kaldi_filters()


def _triangular_filters(bins: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Returns weights of [bins, bands]. Band i rises from corner i, peaks at i + 1 and falls to i + 2."""
    return np.stack([np.interp(bins, corners[i : i + 3], [0, 1, 0]) for i in range(len(corners) - 2)], axis=1)


@cache
def _kaldi_filters() -> np.ndarray:
    def mel(hertz: np.ndarray | float) -> np.ndarray:
        return 1127 * np.log1p(hertz / 700)

    bins = mel(np.fft.rfftfreq(FBANK_FFT, 1 / ENCODER_RATE))
    return _triangular_filters(bins, np.linspace(mel(20), mel(ENCODER_RATE / 2), BANDS + 2))


@cache
def slaney_filters(rate: int = SAMPLE_RATE, window: int = MEL_WINDOW, bands: int = BANDS) -> np.ndarray:
    """Returns mel filters of equal area on Slaney's scale.

    That scale is linear up to 1 kHz, which is mel 15, and logarithmic above.
    """
    log_step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(rate / 2 / 1000) / log_step, bands + 2)
    corners = 1000 * np.where(mels < 15, mels / 15, np.exp(log_step * (mels - 15)))
    bins = np.fft.rfftfreq(window, 1 / rate)
    widths = corners[2:] - corners[:-2]
    return _triangular_filters(bins, corners) * 2 / widths
