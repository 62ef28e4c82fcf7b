"""A network together with the named tensors that go in and out: the unit that an engine runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Axis:
    """An axis of any length. `lengths` holds the length it is traced at, then those it is checked at."""

    name: str
    lengths: tuple[int, int, int]


Shape = tuple[int | Axis, ...]
Fill = Callable[[tuple[int, ...], torch.Generator], Tensor]


@dataclass(frozen=True)
class Input:
    shape: Shape
    fill: Fill


def floats(*shape: int | Axis) -> Input:
    return Input(shape, lambda size, random: torch.randn(size, generator=random))


def between(low: float, high: float, *shape: int | Axis) -> Input:
    return Input(shape, lambda size, random: low + (high - low) * torch.rand(size, generator=random))


def integers(low: int, high: int, *shape: int | Axis) -> Input:
    return Input(
        shape, lambda size, random: torch.randint(low, high, size, generator=random, dtype=torch.int32)
    )


def flags(share: float, *shape: int | Axis) -> Input:
    return Input(shape, lambda size, random: torch.rand(size, generator=random) < share)


@dataclass(frozen=True)
class Graph:
    name: str
    model: str  # The Triton model whose folder holds the graph.
    network: nn.Module
    inputs: Mapping[str, Input]  # In the order of the network's arguments.
    outputs: list[str]
    state: tuple[str, ...] = ()  # Inputs that are updated in place. Each is also an output, as `new_<name>`.

    def example(self, index: int) -> dict[str, Tensor]:
        """Seeded inputs: index 0 is traced, and 1 and 2 are checked."""
        random = torch.Generator().manual_seed(index)
        return {
            name: spec.fill(tuple(n.lengths[index] if isinstance(n, Axis) else n for n in spec.shape), random)
            for name, spec in self.inputs.items()
        }
