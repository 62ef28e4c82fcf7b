"""Blends the emotion vector that conditions the talker."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from indextts_protocol.table import MAX_EMOTION_SUM

PROTOTYPES = "tts/1/emotion_prototypes.npz"
PROTOTYPE_STREAM = 2  # This keeps the random choice of prototypes apart from the sampler and the flow noise.


def capped_strength(weights: Sequence[float], alpha: float) -> float:
    """Lowers `alpha` until the scaled weights leave the voice's own emotion its share."""
    return min(alpha, MAX_EMOTION_SUM / sum(weights)) if any(weights) else alpha


def from_clip(own: np.ndarray, other: np.ndarray, alpha: float) -> np.ndarray:
    """Moves the voice's `own` emotion towards that of an `other` clip, by the fraction `alpha`."""
    return own + np.float32(alpha) * (other - own)


class EmotionPrototypes:
    """Holds, for each of the eight emotions, some speakers' styles and the emotion's vector for each."""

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
        """Mixes the eight emotions by their `weights`, and fills the rest with the voice's `own` emotion.

        Each emotion comes from the speaker most like `style`, or from a random one if there is a `seed`.
        """
        if alpha != 1:  # The official code truncates the scaled weights in this way.
            weights = [int(weight * alpha * 10000) / 10000 for weight in weights]
        shares = np.array(weights, np.float32)
        if seed is None:
            speakers = [np.argmax(styles @ style) for styles in self._styles]
        else:
            random = np.random.RandomState([seed, 0, PROTOTYPE_STREAM])
            speakers = list(random.randint([len(styles) for styles in self._styles]))
        chosen = [vectors[speaker] for vectors, speaker in zip(self._emotions, speakers, strict=True)]
        return shares @ np.stack(chosen) + (np.float32(1) - shares.sum()) * own
