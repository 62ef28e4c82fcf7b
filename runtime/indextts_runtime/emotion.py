"""Blends the emotion that the talker is given."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

PROTOTYPES = "tts/1/emotion_prototypes.npz"


def from_clip(own: np.ndarray, other: np.ndarray, alpha: float) -> np.ndarray:
    return own + np.float32(alpha) * (other - own)


class EmotionPrototypes:
    """For each of the eight emotions, some speakers' styles and how the emotion sounds in them."""

    def __init__(self, root: Path) -> None:
        with np.load(root / PROTOTYPES) as stored:
            edges = np.cumsum(stored["counts"])[:-1]
            styles = stored["styles"]
            lengths = np.maximum(np.linalg.norm(styles, axis=1, keepdims=True), 1e-8)
            self._styles = np.split(styles / lengths, edges)
            self._emotions = np.split(stored["emotions"], edges)

    def blend(self, own: np.ndarray, style: np.ndarray, weights: Sequence[float], alpha: float) -> np.ndarray:
        """Takes each emotion from the speaker most like `style`. The voice's own emotion fills the rest."""
        if alpha != 1:
            weights = [
                int(weight * alpha * 10000) / 10000 for weight in weights
            ]  # As the official code does.
        shares = np.array(weights, np.float32)
        nearest = [
            rows[np.argmax(styles @ style)] for styles, rows in zip(self._styles, self._emotions, strict=True)
        ]
        return shares @ np.stack(nearest) + (np.float32(1) - shares.sum()) * own
