"""A network together with the named tensors that go in and out: the unit that an engine runs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor, nn

from indextts_runtime.tensors import Tensors

Lengths = tuple[int, int, int]  # The least, the usual and the greatest length that is served.


@dataclass(frozen=True)
class Axis:
    """An axis of any length. `lengths` holds the length it is traced at, then those it is checked at."""

    name: str
    lengths: tuple[int, int, int]
    limits: Lengths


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


def sized(shape: Shape, index: int) -> tuple[int, ...]:
    return tuple(n.lengths[index] if isinstance(n, Axis) else n for n in shape)


def named(shape: Shape) -> list[int | str]:
    return [n.name if isinstance(n, Axis) else n for n in shape]


@dataclass(frozen=True)
class Graph:
    name: str
    models: list[str]  # The Triton models that load it. The first one's folder holds it.
    network: nn.Module
    inputs: Mapping[str, Input]  # In the order of the network's arguments.
    outputs: list[str]
    # The last arguments, which are updated in place. Each is also an output, as `new_<name>`.
    state: Mapping[str, Shape] = field(default_factory=dict)
    profiles: tuple[Mapping[str, Lengths], ...] = ({},)  # Each narrows the limits of some axes.
    always_float32: bool = False  # For a network that is small, or that takes discrete decisions.
    convolves_much: bool = False  # So that faster convolutions are worth their larger weights.
    # Whether its caller rounds shapes to buckets for CUDA graphs: "always" suits a short step.
    replay: Literal["never", "in torch", "always"] = "never"
    # Graphs that share this store differ only in their weights, so those of one shape are traced once.
    traces: dict[str, Any] | None = None
    # For a network that picks one of several answers: gives each output that is as good as a tie.
    near_ties: nn.Module | None = None

    # The rehearsal fills in these two.
    rehearsed: Sequence[Tensors] = ()  # Real inputs, at shapes that are not traced.
    peaks: Mapping[str, float] = field(default_factory=dict)  # The largest value that each layer met.
    # The layers that cannot afford the target's number format, each with the reason.
    float32_layers: Mapping[str, str] = field(default_factory=dict)

    def example(self, index: int) -> dict[str, Tensor]:
        """Seeded inputs: index 0 is traced, and 1 and 2 are checked."""
        random = torch.Generator().manual_seed(index)
        return {name: spec.fill(sized(spec.shape, index), random) for name, spec in self.inputs.items()}

    def check_inputs(self) -> Sequence[Tensors]:
        """They are run in order, on one state. Seeded inputs serve where there was no rehearsal."""
        return self.rehearsed or [{name: x.numpy() for name, x in self.example(i).items()} for i in (1, 2)]

    def limits(self) -> list[dict[str, list[int]]]:
        axes = {n.name: n.limits for spec in self.inputs.values() for n in spec.shape if isinstance(n, Axis)}
        return [
            {name: list(limits) for name, limits in {**axes, **profile}.items()} for profile in self.profiles
        ]
