"""The interface between the runtime and whatever computes the graphs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ..manifest.specs import GraphSpec

# An engine's own kind of array, which may live on a GPU. It can be sliced and assigned to like NumPy's.
Buffer = Any


def updated(state_name: str) -> str:
    """The name of the output that shares its memory with a state input."""
    return f"new_{state_name}"


class Engine(Protocol):
    """One graph."""

    replays: bool  # Whether it pays to round shapes up to a few buckets, and to run those with `replay`.

    def run(
        self, inputs: Mapping[str, Buffer | np.ndarray], replay: bool = False, release_memory: bool = False
    ) -> dict[str, Buffer]:
        """Takes the inputs that the graph names and ignores the rest, so one caller serves both versions.

        With `replay`, the first run at a shape is captured as a CUDA graph, and later ones replay it.
        `release_memory` gives working memory back afterwards, as the next run may be far off or smaller.
        """

    def with_state(self, state: Mapping[str, Buffer]) -> "Engine":
        """The same graph, bound to buffers that every run reads and updates in place."""


class Device(Protocol):
    """Opens graphs, and owns the memory that they work in."""

    name: str  # The hardware and the library's version: all that decides what the graphs compute.
    memory: int  # Bytes on the GPU, or 0 on a CPU.

    def open(self, path: Path, spec: GraphSpec) -> Engine: ...

    def limit(self, weights: int, others: int) -> None:
        """Bounds this process's GPU memory: so many bytes for its weights, and so many for all else."""

    def zeros(self, shape: tuple[int, ...], precision: str) -> Buffer: ...

    def concatenate(self, buffers: list[Buffer], axis: int) -> Buffer: ...

    def to_host(self, buffer: Buffer) -> np.ndarray: ...


def bucket(length: int, buckets: list[int]) -> int:
    """The smallest bucket that holds `length`, or `length` itself if none does."""
    return next((size for size in buckets if size >= length), length)


def buckets_up_to(largest: int, buckets: list[int]) -> list[int]:
    """Returns the buckets below `largest`, and then `largest` itself."""
    return [*(size for size in buckets if size < largest), largest]
