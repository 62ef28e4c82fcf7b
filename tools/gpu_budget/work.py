"""Defines what is counted, and the shapes of the standard request that it is counted for."""

from collections import Counter
from dataclasses import dataclass, field

from .cards import Kernels

CHECKPOINT = "full-2.5"
PRECISION = "float16"
FRAMES = 448  # The standard request's voice and its speech are both padded to so many mel frames.
POSITIONS = 256  # A decode step is counted at this length of its sequence.
# These are the lengths of each graph's named axes.
SHAPES = {
    "code_embedder": {"sequences": 1},
    "gpt": {"sequences": 1, "rows": 1, "span": POSITIONS, "capacity": POSITIONS, "pages": POSITIONS},
    "flow_step": {"requests": 1, "branches": 2, "frames": FRAMES, "total_frames": 2 * FRAMES},
    "bigvgan": {"requests": 1, "frames": FRAMES},
}


@dataclass
class Work:
    """Holds what one run of a graph launches."""

    kernels: Counter[str] = field(default_factory=Counter)  # They are counted by their kind.
    bytes_moved: int = 0  # Each kernel reads its inputs and writes its outputs once.
    launches: list[Kernels] = field(default_factory=list)  # Only `torch`'s schedule tells these.
    peak_bytes: int = 0  # This is the working memory, without the weights and the KV cache.

    def add(self, kind: str, kernels: Kernels) -> None:
        self.kernels[kind] += round(kernels.launches)
        self.bytes_moved += round(kernels.bytes)
        self.launches.append(kernels)
