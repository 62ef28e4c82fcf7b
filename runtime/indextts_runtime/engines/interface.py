"""Defines `Device` and `Engine`, the protocols between the runtime and whatever computes the graphs."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from ..manifest.specs import GraphSpec

# A buffer is an engine's own kind of array, which may live on a GPU. It is sliced and assigned like NumPy's.
Buffer = Any


class Engine(Protocol):
    """Runs one graph, from named input tensors to named output buffers."""

    # This is true if it pays to round shapes up to a few buckets, and to run those with `replay`.
    replays: bool

    def run(
        self, inputs: Mapping[str, Buffer | np.ndarray], replay: bool = False, release_memory: bool = False
    ) -> dict[str, Buffer]:
        """Runs the graph. It ignores inputs that it does not name, so one caller serves both model versions.

        With `replay`, the first run at a shape is captured as a CUDA graph, and later ones replay it.
        `release_memory` gives working memory back afterwards, as the next run may be far off or smaller.
        """

    def with_state(self, state: Mapping[str, Buffer]) -> "Engine":
        """Returns an engine for the same graph, bound to the buffers of a KV cache."""


class CapturableEngine(Engine, Protocol):
    """Every engine that `replays` is one of these. Several of them can be captured in one CUDA graph."""

    def with_state(self, state: Mapping[str, Buffer]) -> "CapturableEngine":
        """Returns such an engine, bound to the buffers of a KV cache."""

    def bind(self, inputs: Mapping[str, Buffer]) -> Callable[[], dict[str, Buffer]]:
        """Returns a function that runs the graph on these very buffers, and that may be captured."""


class Device(Protocol):
    """Opens graphs, and owns the memory that they work in."""

    name: str  # It names the hardware and the library's version, which decide what the graphs compute.
    is_gpu: bool
    gpu_bytes: int  # It is 0 on a CPU.

    def open(self, path: Path, spec: GraphSpec) -> Engine:
        """Loads the graph that export wrote to `path`."""

    def limit(self, weight_bytes: int, working_bytes: int) -> None:
        """Bounds this process's GPU memory. `working_bytes` is for all but the weights."""

    def zeros(self, shape: tuple[int, ...], precision: str) -> Buffer:
        """Allocates a buffer of zeros. `precision` is the name of a type, such as "float16"."""

    def concatenate(self, buffers: list[Buffer], axis: int) -> Buffer:
        """Joins buffers or NumPy arrays into one buffer on the device."""

    def to_host(self, buffer: Buffer) -> np.ndarray:
        """Returns a buffer as a NumPy array, after waiting for the work that fills it."""

    def offload(self, buffer: Buffer) -> Buffer:
        """Returns a buffer of any type in the host's memory, from where `concatenate` takes it back."""


def bucket(length: int, buckets: list[int]) -> int:
    """Returns the smallest bucket that holds `length`, or `length` itself if none does."""
    return next((size for size in buckets if size >= length), length)


def buckets_up_to(largest: int, buckets: list[int]) -> list[int]:
    """Returns the buckets below `largest`, and then `largest` itself."""
    return [*(size for size in buckets if size < largest), largest]
