"""Defines `Graph`, the unit that an engine runs, and the descriptions of its inputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor, nn

from indextts_runtime.tensors import Tensors

# These are the least, the usual and the greatest length that is served: TensorRT's min, opt and max.
Lengths = tuple[int, int, int]


@dataclass(frozen=True)
class Axis:
    """Describes a dynamic axis.

    `examples` holds its length in each of a graph's three examples: the first is traced, and the other two
    are checked. `limits` holds the lengths that are served.
    """

    name: str
    examples: tuple[int, int, int]
    limits: Lengths


Shape = tuple[int | Axis, ...]
Fill = Callable[[tuple[int, ...], torch.Generator], Tensor]


@dataclass(frozen=True)
class Input:
    """Describes an input of a graph: its shape, and how to fill an example of it with seeded values."""

    shape: Shape
    fill: Fill


def floats(*shape: int | Axis) -> Input:
    """Describes an input whose examples are normally distributed."""
    return Input(shape, lambda size, random: torch.randn(size, generator=random))


def halves(*shape: int | Axis) -> Input:
    """Describes a float16 input whose examples are normally distributed."""
    return Input(shape, lambda size, random: torch.randn(size, generator=random).half())


def between(low: float, high: float, *shape: int | Axis) -> Input:
    """Describes an input whose examples are uniformly distributed."""
    return Input(shape, lambda size, random: low + (high - low) * torch.rand(size, generator=random))


def integers(low: int, high: int, *shape: int | Axis) -> Input:
    """Describes an int32 input whose examples are at least `low` and below `high`."""
    return Input(
        shape, lambda size, random: torch.randint(low, high, size, generator=random, dtype=torch.int32)
    )


def flags(share: float, *shape: int | Axis) -> Input:
    """Describes a boolean input, of which about this share is true in its examples."""
    return Input(shape, lambda size, random: torch.rand(size, generator=random) < share)


def listed(examples: list[list[int]], batch: Axis) -> Input:
    """Describes an int32 input with one value for each sequence, and lists those values for each example."""
    by_batch_size = {len(values): values for values in examples}
    return Input((batch,), lambda size, _: torch.tensor(by_batch_size[size[0]], dtype=torch.int32))


def counting(axis: Axis) -> Input:
    """Describes an int32 input that counts 0, 1, 2, ... along its axis."""
    return Input((axis,), lambda size, _: torch.arange(size[0], dtype=torch.int32))


def kv_cache(layers: int, *shape: int | Axis) -> dict[str, Shape]:
    """Describes a KV cache as a graph's state: the keys and then the values of each layer in turn."""
    return {f"{kind}_{layer}": shape for layer in range(layers) for kind in ("keys", "values")}


def sized(shape: Shape, index: int) -> tuple[int, ...]:
    """Returns the shape with each dynamic axis at its length in example `index`."""
    return tuple(n.examples[index] if isinstance(n, Axis) else n for n in shape)


def named(shape: Shape) -> list[int | str]:
    """Returns the shape as a manifest stores it, with each dynamic axis given by its name."""
    return [n.name if isinstance(n, Axis) else n for n in shape]


@dataclass(frozen=True)
class Graph:
    """Joins a network to the named tensors that go in and out of it."""

    name: str
    models: list[str]  # These Triton models load it, and the first one's folder holds it.
    network: nn.Module
    inputs: Mapping[str, Input]  # They are in the order of the network's arguments.
    outputs: list[str]
    # The state is the network's last arguments, which it updates in place and returns as `new_<name>`.
    state: Mapping[str, Shape] = field(default_factory=dict)
    # Each optimisation profile replaces the limits of the axes that it names.
    profiles: tuple[Mapping[str, Lengths], ...] = ({},)
    always_float32: bool = False  # Set this for a network that is small, or that takes discrete decisions.
    cpu_kernels: bool = False  # Set this on a large network, which then calls our kernels on a CPU.
    # This says on which engines it is captured and replayed as CUDA graphs. "always" suits a short step.
    replay: Literal["never", "in torch", "always"] = "never"
    compiled: bool = False  # Set this where fused kernels are worth a slower first start of the torch engine.
    banned_tokens: list[int] | None = None  # A sampler lists the tokens that it never picks.
    # Graphs that share this cache differ only in their weights, so those of one shape are traced once.
    traces: dict[str, Any] | None = None
    # Where the network picks one of several answers, this one gives all the answers that nearly tie.
    near_ties: nn.Module | None = None

    # Calibration fills in the remaining fields.
    rehearsed: Sequence[Tensors] = ()  # These are real inputs, at shapes other than the traced one.
    peaks: Mapping[str, float] = field(default_factory=dict)  # This is each layer's largest activation.
    # These layers cannot afford the target's number format, each for the reason given.
    float32_layers: Mapping[str, str] = field(default_factory=dict)

    def example(self, index: int) -> dict[str, Tensor]:
        """Returns seeded inputs. Example 0 is traced, and examples 1 and 2 are checked."""
        random = torch.Generator().manual_seed(index)
        return {name: spec.fill(sized(spec.shape, index), random) for name, spec in self.inputs.items()}

    def check_inputs(self) -> Sequence[Tensors]:
        """Returns the inputs of the reference cases, which are run in order on one state."""
        if self.rehearsed:
            return self.rehearsed
        return [{name: x.numpy() for name, x in self.example(index).items()} for index in (1, 2)]

    def limits(self) -> list[dict[str, list[int]]]:
        """Returns the limits of every dynamic axis, for each optimisation profile."""
        shapes = [*(each.shape for each in self.inputs.values()), *self.state.values()]
        axes = {n.name: n.limits for shape in shapes for n in shape if isinstance(n, Axis)}
        # A small checkpoint's greatest length can be below the usual one, which TensorRT would refuse.
        return [
            {name: [least, min(usual, most), most] for name, (least, usual, most) in limits.items()}
            for limits in ({**axes, **profile} for profile in self.profiles)
        ]
