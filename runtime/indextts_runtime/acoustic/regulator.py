"""The length regulator stretches semantic frames to the number of mel frames."""

import numpy as np

from ..engines.interface import Buffer, Engine


def frame_sources(semantic_frames: int, frames: int) -> np.ndarray:
    """Returns the nearest semantic frame for each mel frame.

    The arithmetic is in float32, as in torch. Otherwise a frame would now and then pick another neighbour.
    """
    scale = np.float32(semantic_frames) / np.float32(frames)
    return np.minimum((np.arange(frames, dtype=np.float32) * scale).astype(np.int32), semantic_frames - 1)


def regulate(regulator: Engine, semantic: Buffer, frames: int) -> Buffer:
    sources = frame_sources(semantic.shape[1], frames)[None]
    return regulator.run({"semantic": semantic, "sources": sources})["condition"]
