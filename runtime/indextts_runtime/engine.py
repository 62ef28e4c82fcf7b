"""The interface between the runtime and whatever computes the graphs."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

# An engine's own kind of array, which may live on a device. It can be sliced and assigned to like NumPy's.
Buffer = Any


def updated(state_name: str) -> str:
    """The name of the output that shares its memory with a state input."""
    return f"new_{state_name}"


class Engine(Protocol):
    """One graph."""

    def run(self, inputs: Mapping[str, Buffer | np.ndarray]) -> dict[str, Buffer]:
        """Takes the inputs that the graph names and ignores the rest, so one caller serves both versions."""

    def with_state(self, state: Mapping[str, Buffer]) -> "Engine":
        """The same graph, bound to buffers that every run reads and updates in place."""


class Device(Protocol):
    """Loads a repository's graphs, and owns the memory that they work in."""

    def load(self, graph: str) -> Engine: ...

    def has(self, graph: str) -> bool: ...

    def zeros(self, shape: tuple[int, ...]) -> Buffer: ...

    def concatenate(self, buffers: list[Buffer], axis: int) -> Buffer: ...

    def to_host(self, buffer: Buffer) -> np.ndarray: ...
