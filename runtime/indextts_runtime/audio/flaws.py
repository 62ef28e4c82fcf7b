"""Says in plain words what in a clip will hurt the clone. The model copies the recording with the voice."""

import numpy as np

from .features import ENCODER_RATE
from .resample import resample
from .silence import BLOCKS_PER_SECOND, ONSET_LEVEL, levels_of, speech_level

ENOUGH_SECONDS = 3
# Speech has few samples near its peaks. Clipping piles them up there, even if a codec has rippled them since.
PEAK_PERCENTILES, PILED_UP = (99.6, 99.9), 0.95
FULL_PERCENTILE, FULL_SCALE = 99.7, 0.98
NOISY_DB = 20
FRAME = 512
BAND_BINS = 8
HUM_HERTZ, HUM_WEIGHT = (63, 125), 0.1  # The ear hardly hears the rumble that many rooms have.
SPEECH_HERTZ, HIGH_HERTZ = (125, 3400), (4400, 7500)
NARROW_DB = -45


def flaws_of(samples: np.ndarray, rate: int) -> list[str]:
    flaws = []
    if (seconds := int(10 * _speech_seconds(samples, rate)) / 10) < ENOUGH_SECONDS:
        flaws.append(
            f"the clip has only {seconds} s of speech, so the clone may not sound like the speaker. "
            "Give it 5 to 15 s"
        )
    if _is_clipped(samples):
        flaws.append(
            "the clip was recorded too loud and its peaks are clipped, so the clone may sound harsh. "
            "Record it again at a lower level"
        )
    powers = _spectrogram(samples, rate)
    if (ratio := _signal_to_noise(powers)) < NOISY_DB:
        flaws.append(
            f"the clip is noisy: its speech is only about {max(0, ratio):.0f} dB above the background, "
            "which the clone may copy. Record it in a quieter place, or closer to the microphone"
        )
    if _band(powers, HIGH_HERTZ).sum() < 10 ** (NARROW_DB / 10) * _band(powers, SPEECH_HERTZ).sum():
        flaws.append(
            "the clip has no sound above about 4 kHz, like a telephone call, so the clone may sound muffled. "
            "Use a recording that has not been through a call"
        )
    return flaws


def _speech_seconds(samples: np.ndarray, rate: int) -> float:
    levels = levels_of(samples, rate)
    return float(np.sum(levels > ONSET_LEVEL * speech_level(levels))) / BLOCKS_PER_SECOND


def _is_clipped(samples: np.ndarray) -> bool:
    """A waveform is often lopsided, so either side may be clipped alone."""
    if np.percentile(np.abs(samples), FULL_PERCENTILE) > FULL_SCALE:
        return True
    centred = samples - np.median(samples)
    sides = (np.percentile(side, PEAK_PERCENTILES) for side in (centred, -centred))
    return any(high > PILED_UP * peak > 0 for high, peak in sides)


def _spectrogram(samples: np.ndarray, rate: int) -> np.ndarray:
    """Returns powers of [frames, bins], without the frames of digital silence that editors leave."""
    samples = resample(samples, rate, ENCODER_RATE)
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    levels = frames.std(1)
    return np.abs(np.fft.rfft(frames[levels >= 1e-5 * levels.max()] * np.hanning(FRAME))) ** 2


def _band(powers: np.ndarray, hertz: tuple[int, int]) -> np.ndarray:
    return powers[:, hertz[0] * FRAME // ENCODER_RATE : hertz[1] * FRAME // ENCODER_RATE]


def _signal_to_noise(powers: np.ndarray) -> float:
    """Takes each band's noise from its quietest frames, which need no pause, as speech leaves bands empty."""
    heard = np.hstack([HUM_WEIGHT * _band(powers, HUM_HERTZ), _band(powers, (HUM_HERTZ[1], HIGH_HERTZ[1]))])
    bands = np.add.reduceat(heard, np.arange(0, heard.shape[1], BAND_BINS), axis=1)
    # The lowest tenth of a band of steady noise lies at about half of its mean.
    noise = 2 * np.percentile(bands, 10, axis=0).sum()
    totals = bands.sum(1)
    speech = totals[totals >= np.median(totals)].mean() - noise
    return float(10 * np.log10(max(speech, 1e-20) / max(noise, 1e-20)))
