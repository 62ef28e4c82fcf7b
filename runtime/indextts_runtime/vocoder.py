"""Mel to waveform."""

import numpy as np

from .audio.features import BANDS, MEL_HOP
from .engines.base import bucket
from .repository import Repository

# BigVGAN's late stages hold 50 kB for each frame, many times over, so a long mel goes in windows.
MAX_WINDOW = 1024
WINDOW_STEP = 64


class Vocoder:
    def __init__(self, repository: Repository, max_window: int = MAX_WINDOW) -> None:
        self._device = repository.device
        self._bigvgan = repository.load("bigvgan")
        self._reach = repository.manifest.s2mel.vocoder_reach
        sizes = range(max_window, 2 * self._reach, -WINDOW_STEP) if self._bigvgan.replays else [max_window]
        self._windows = sorted(sizes)
        if self._bigvgan.replays and repository.records_at_start:
            for size in sizes:
                self.render(np.zeros((size, BANDS), np.float32))

    def render(self, mel: np.ndarray) -> np.ndarray:
        """Windows overlap by all that the network can see, so the result equals that of one pass.

        A window is widened to a bucket with more of the mel, not with padding, so it needs no mask.
        """
        frames, done, parts = len(mel), 0, [np.zeros(0, np.float32)]
        fitting = [size for size in self._windows if size <= frames] or [frames]
        while done < frames:
            first = max(0, done - self._reach)
            size = min(frames - first, fitting[-1])
            size = bucket(size, fitting) if self._bigvgan.replays else size
            first = min(first, frames - size)
            end = frames if first + size == frames else first + size - self._reach
            replay = self._bigvgan.replays and size in self._windows
            outputs = self._bigvgan.run({"mel": mel[None, first : first + size]}, replay)
            audio = self._device.to_host(outputs["audio"])[0]
            parts.append(audio[(done - first) * MEL_HOP : (end - first) * MEL_HOP])
            done = end
        return np.concatenate(parts)
