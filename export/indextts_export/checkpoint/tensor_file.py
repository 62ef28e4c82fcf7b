"""Reads a file of weights, and gives its tensors the same names however a trainer wrapped them."""

import pickle
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from ..errors import ExportError
from .pickles import read_pickle

# Distributed training, compilers and adapters wrap modules, and the wrappers' names end up in the tensors'.
WRAPPER = re.compile(
    r"""
    (?<![^.])
    (?: module | _fsdp_wrapped_module | _checkpoint_wrapped_module | _orig_mod
      | base_model\.model | base_layer | base | modules_to_save (?:\.[^.]+(?=\.))?
    ) \.
    """,
    re.VERBOSE,
)
# Trainers keep the weights under these keys, beside their optimiser and their counters.
CONTAINERS = re.compile(r"\A(?:(?:state_dict|model_state_dict|models?|net|generator|trainable)\.)+")
WEIGHT_NORM = {
    "parametrizations.weight.original0": "weight_g",
    "parametrizations.weight.original1": "weight_v",
}
READ_ERRORS = (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, LookupError, ValueError)


def plain_name(name: str) -> str:
    """Removes wrappers and containers. A `/`, which is a level of nested dictionaries, counts as a dot."""
    name = CONTAINERS.sub("", WRAPPER.sub("", name.replace("/", ".")))
    for parametrized, plain in WEIGHT_NORM.items():
        name = name.replace(parametrized, plain)
    return name


class TensorFile:
    """Holds a file's tensors by their plain names."""

    def __init__(self, path: Path, only: tuple[str, ...] = ()) -> None:
        """With `only`, a safetensors file is read just for the tensors with one of those prefixes."""
        self.path = path
        self.tensors: dict[str, Tensor] = {}  # These are as they are stored.
        self.settings: dict[str, Any] = {}  # These are the numbers and strings that were saved with them.
        contained = set()
        for stored, value in _flatten(_read(path, only)):
            name = plain_name(stored)
            if not isinstance(value, Tensor):
                self.settings[name] = value
                continue
            if name in self.tensors and not torch.equal(self.tensors[name], value):
                raise ExportError(f"{path}: tensor '{stored}' is a second, different '{name}'")
            self.tensors[name] = value.detach()
            if CONTAINERS.match(stored):
                contained.add(name)
        # These tensors were saved beside the weights' container, as an optimiser's are.
        self.beside_weights = self.tensors.keys() - contained if contained else set()

    def __contains__(self, name: str) -> bool:
        return plain_name(name) in self.tensors or plain_name(f"{name}_v") in self.tensors

    def __iter__(self) -> Iterator[str]:
        return iter(self.tensors)

    def __getitem__(self, name: str) -> Tensor:
        """Returns the tensor in float32, with weight norm folded in if it is stored as `_g` and `_v`."""
        if (stored := self._stored(name)) is not None:
            return stored.float()
        if self._stored(f"{name}_v") is None and self._stored(f"{name}_g") is None:
            raise ExportError(f"{self.path}: tensor '{name}' is missing")
        direction = self[f"{name}_v"]
        if direction.ndim < 2:
            raise self.misshapen(f"{name}_v", "two or more axes")
        norm = torch.linalg.vector_norm(direction, dim=tuple(range(1, direction.ndim)), keepdim=True)
        length = self.shaped(f"{name}_g", tuple(norm.shape))
        return direction * (length / norm)

    def __setitem__(self, name: str, tensor: Tensor) -> None:
        """Replaces a tensor in memory, together with its weight norm."""
        for suffix in ("_g", "_v"):
            self.tensors.pop(plain_name(name + suffix), None)
        self.tensors[plain_name(name)] = tensor

    def shaped(self, name: str, shape: tuple[int, ...]) -> Tensor:
        """Returns the tensor, which must have this shape. A convolution of kernel 1 counts as a matrix."""
        stored = name if self._stored(f"{name}_v") is None else f"{name}_v"
        found = self._shape(stored)
        is_pointwise_convolution = len(shape) == 2 and found == (*shape, 1)
        if found != shape and not is_pointwise_convolution:
            raise self.misshapen(stored, str(list(shape)))
        return self[name].reshape(shape)

    def only_tensor(self, shape: tuple[int, ...]) -> Tensor:
        """Returns the tensor of a file that has one. A pickle gives it no name, and safetensors any."""
        return self.shaped(next(iter(self)) if len(self.tensors) == 1 else "", shape)

    def stacked_part(self, name: str, shape: tuple[int, ...], part: int, parts: int) -> Tensor:
        """Returns one of the `parts` tensors of this shape that the stored one stacks."""
        whole = (parts * shape[0], *shape[1:])
        if self._shape(name) != whole:
            raise self.misshapen(name, str(list(whole)))
        return self.tensors[plain_name(name)].chunk(parts)[part].to(torch.float32, copy=True)

    def count(self, prefix: str) -> int:
        """Counts the layers that are numbered after this prefix."""
        numbers = (re.match(re.escape(plain_name(prefix)) + r"(\d+)\.", name) for name in self)
        return max((int(found[1]) + 1 for found in numbers if found), default=0)

    def size(self, name: str, axis: int = 0) -> int:
        """Returns a tensor's length along an axis, for a dimension that no configuration file states."""
        shape = self._shape(name)
        if len(shape) <= axis or not shape[axis]:
            raise self.misshapen(name, f"a length along axis {axis}")
        return shape[axis]

    def misshapen(self, name: str, expected: str) -> ExportError:
        found = list(self._shape(name))
        return ExportError(f"{self.path}: tensor '{name}' has shape {found}, expected {expected}")

    def _stored(self, name: str) -> Tensor | None:
        return self.tensors.get(plain_name(name))

    def _shape(self, name: str) -> tuple[int, ...]:
        stored = self._stored(name)  # This avoids a copy in float32.
        return tuple((self[name] if stored is None else stored).shape)


def _read(path: Path, only: tuple[str, ...]) -> Any:
    try:
        if not _is_safetensors(path):
            return read_pickle(path)
        # The file is not mapped, as the system refuses to map a file that is larger than its memory.
        with safe_open(path, "pt", backend="pread") as file:
            if only:
                return {name: file.get_tensor(name) for name in file.offset_keys() if name.startswith(only)}
            return (file.metadata() or {}) | load_file(path)
    except READ_ERRORS as error:
        raise ExportError(
            f"{path} cannot be read as weights. It may be cut short, be a Git LFS pointer, "
            "or hold objects other than tensors."
        ) from error


def _is_safetensors(path: Path) -> bool:
    """Goes by the content, since people convert a file and keep the name that config.yaml gives it."""
    with path.open("rb") as file:
        return file.read(9)[8:] == b"{"


def _flatten(node: Any, parents: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    if isinstance(node, Mapping):
        for key, child in node.items():
            yield from _flatten(child, (*parents, str(key)))
    elif isinstance(node, Tensor | int | float | str):
        yield ".".join(parents), node
