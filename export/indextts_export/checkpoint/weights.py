"""Fills a network from a checkpoint, by a table of names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .tensor_file import TensorFile


class Transposed(str):
    """Names a linear layer whose matrix is stored as [in, out]."""


@dataclass(frozen=True)
class StackedPart:
    """Names one of several equal parts that a stored tensor stacks along its first axis."""

    name: str
    part: int
    parts: int


# A table maps the path of a module or tensor in our network to its name in the checkpoint. The longest
# path wins. `#` stands for an index, which fills the next `{}` or is passed to the function. None means
# that this version lacks the tensor, which is then zero.
Entry = str | StackedPart | Callable[..., str] | None
Table = Mapping[str, Entry]
Network = TypeVar("Network", bound=nn.Module)


class _Uninitialised(TorchFunctionMode):
    """Skips `torch.nn.init`, whose kernels for meta tensors take seconds to import."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        is_initialiser = getattr(function, "__module__", "") == nn.init.__name__
        return None if is_initialiser else function(*args, **(kwargs or {}))


def load(build: Callable[[], Network], *sources: tuple[TensorFile, Table]) -> Network:
    """Builds a network and takes each of its tensors from the first source whose table has it."""
    with torch.device("meta"), _Uninitialised():
        network = build()
    state = {key: _find(key, tuple(blank.shape), sources) for key, blank in network.state_dict().items()}
    network.load_state_dict(state, assign=True)
    return network.eval().requires_grad_(False)


def _find(key: str, shape: tuple[int, ...], sources: tuple[tuple[TensorFile, Table], ...]) -> Tensor:
    """Returns the tensor for a key of the network's state, by the longest path that a table has."""
    parts = key.split(".")
    if parts[-1] == "num_batches_tracked":
        return torch.tensor(0)
    for end in range(len(parts), 0, -1):
        path = ".".join("#" if part.isdigit() else part for part in parts[:end])
        indices = [int(part) for part in parts[:end] if part.isdigit()]
        for file, table in sources:
            if path in table:
                return _read(file, table[path], indices, parts[end:], shape)
    raise KeyError(f"no table names {key}")


def _read(
    file: TensorFile, entry: Entry, indices: list[int], rest: list[str], shape: tuple[int, ...]
) -> Tensor:
    """Reads the tensor that a table's entry names. `rest` is what follows the entry's path in the key."""
    if entry is None:
        return torch.zeros(shape)
    if isinstance(entry, StackedPart):
        return file.stacked_part(entry.name.format(*indices), shape, entry.part, entry.parts)
    prefix = entry(*indices) if callable(entry) else entry.format(*indices)
    name = ".".join([prefix, *rest])
    if isinstance(entry, Transposed) and len(shape) == 2:
        return file.shaped(name, shape[::-1]).T
    return file.shaped(name, shape)
