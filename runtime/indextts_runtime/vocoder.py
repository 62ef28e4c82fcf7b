"""Mel to waveform."""

import numpy as np

from .audio.features import MEL_HOP
from .repository import Repository

# BigVGAN's late stages hold 50 kB for each frame, many times over, so a long mel goes in windows.
WINDOW_FRAMES = 1024


class Vocoder:
    def __init__(self, repository: Repository) -> None:
        self._device = repository.device
        self._bigvgan = self._device.load("bigvgan")
        self._reach = repository.manifest.s2mel.vocoder_reach

    def render(self, mel: np.ndarray, window: int = WINDOW_FRAMES) -> np.ndarray:
        """Windows overlap by all that the network can see, so the result equals that of one pass."""
        parts = [np.zeros(0, np.float32)]
        for start in range(0, len(mel), window):
            first = max(0, start - self._reach)
            outputs = self._bigvgan.run({"mel": mel[None, first : start + window + self._reach]})
            audio = self._device.to_host(outputs["audio"])[0]
            parts.append(audio[(start - first) * MEL_HOP :][: window * MEL_HOP])
        return np.concatenate(parts)
