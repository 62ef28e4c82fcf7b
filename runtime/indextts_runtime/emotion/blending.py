"""Blends the emotion that the talker is given."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

PROTOTYPES = "tts/1/emotion_prototypes.npz"
PROTOTYPE_STREAM = 2  # Keeps these draws apart from the sampler's and the flow noise.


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

    def blend(
        self,
        own: np.ndarray,
        style: np.ndarray,
        weights: Sequence[float],
        alpha: float,
        seed: int | None = None,
    ) -> np.ndarray:
        """Takes each emotion from the speaker most like `style`, or with `seed` from a random one.

        The voice's own emotion fills the rest.
        """
        if alpha != 1:  # Truncated as in the official code.
            weights = [int(weight * alpha * 10000) / 10000 for weight in weights]
        shares = np.array(weights, np.float32)
        if seed is None:
            picks = [np.argmax(styles @ style) for styles in self._styles]
        else:
            picks = list(
                np.random.RandomState([seed, 0, PROTOTYPE_STREAM]).randint(list(map(len, self._styles)))
            )
        chosen = [rows[pick] for rows, pick in zip(self._emotions, picks, strict=True)]
        return shares @ np.stack(chosen) + (np.float32(1) - shares.sum()) * own
