"""Reads a file of weights without running any code from it."""

import pickle
import re
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import Tensor

from ..errors import ExportError

# Distributed training wraps modules, and the wrappers' names end up in the tensors' names.
WRAPPERS = {"module", "_fsdp_wrapped_module", "_orig_mod"}
# Training scripts store their settings and statistics beside the weights, as objects from these packages.
BOOKKEEPING = {"_codecs", "argparse", "datetime", "numpy", "omegaconf", "pathlib", "typing"}
READ_ERRORS = (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, LookupError, ValueError)


class Placeholder:
    """Takes the place of a bookkeeping object, so that its class is neither imported nor called."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


class TensorFile:
    """Holds a file's tensors by name. A `/` in a name is one level of nested dictionaries."""

    def __init__(self, path: Path, strip: str = "", only: tuple[str, ...] = ()) -> None:
        """Reads the file, and removes the prefix `strip` from each name that has it.

        With `only`, a safetensors file is read just for the tensors whose names have one of those prefixes.
        """
        self.path = path
        self._tensors = {name.removeprefix(strip): tensor for name, tensor in _flatten(_read(path, only))}

    def __contains__(self, name: str) -> bool:
        return name in self._tensors or f"{name}_v" in self._tensors

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __getitem__(self, name: str) -> Tensor:
        """Returns the tensor in float32, with weight norm folded in if it is stored as `_g` and `_v`."""
        if name in self._tensors:
            return self._tensors[name].float()
        if f"{name}_v" not in self._tensors and f"{name}_g" not in self._tensors:
            raise ExportError(f"{self.path}: tensor '{name}' is missing")
        direction = self[f"{name}_v"]
        if direction.ndim < 2:
            raise self.misshapen(f"{name}_v", "two or more axes")
        norm = torch.linalg.vector_norm(direction, dim=tuple(range(1, direction.ndim)), keepdim=True)
        length = self.shaped(f"{name}_g", tuple(norm.shape))
        return direction * (length / norm)

    def shaped(self, name: str, shape: tuple[int, ...]) -> Tensor:
        """Returns the tensor, which must have this shape. A convolution of kernel 1 counts as a matrix."""
        stored = f"{name}_v" if f"{name}_v" in self._tensors else name
        found = self._shape(stored)
        is_pointwise_convolution = len(shape) == 2 and found == (*shape, 1)
        if found != shape and not is_pointwise_convolution:
            raise self.misshapen(stored, str(list(shape)))
        return self[name].reshape(shape)

    def stacked_part(self, name: str, shape: tuple[int, ...], part: int, parts: int) -> Tensor:
        """Returns one of the `parts` tensors of this shape that the stored one stacks."""
        whole = (parts * shape[0], *shape[1:])
        if self._shape(name) != whole:
            raise self.misshapen(name, str(list(whole)))
        return self._tensors[name].chunk(parts)[part].to(torch.float32, copy=True)

    def count(self, prefix: str) -> int:
        """Counts the layers that are numbered after this prefix."""
        numbers = (re.match(re.escape(prefix) + r"(\d+)\.", name) for name in self)
        return max((int(found[1]) + 1 for found in numbers if found), default=0)

    def size(self, name: str, axis: int = 0) -> int:
        """Returns a tensor's length along an axis, for a dimension that no configuration file states."""
        shape = self._shape(name)
        if len(shape) <= axis or not shape[axis]:
            raise self.misshapen(name, f"a length along axis {axis}")
        return shape[axis]

    def misshapen(self, name: str, expected: str) -> ExportError:
        found = list(self._tensors[name].shape)
        return ExportError(f"{self.path}: tensor '{name}' has shape {found}, expected {expected}")

    def _shape(self, name: str) -> tuple[int, ...]:
        if name in self._tensors:  # This avoids a copy in float32.
            return tuple(self._tensors[name].shape)
        return tuple(self[name].shape)


def _read(path: Path, only: tuple[str, ...]) -> Any:
    try:
        if path.suffix == ".safetensors" and only:
            # The file is not mapped, as the system refuses to map a file that is larger than its memory.
            with safe_open(path, "pt", backend="pread") as file:
                return {name: file.get_tensor(name) for name in file.offset_keys() if name.startswith(only)}
        if path.suffix == ".safetensors":
            return load_file(path)
        return _read_pickle(path)
    except READ_ERRORS as error:
        raise ExportError(
            f"{path} cannot be read as weights. It may be cut short, be a Git LFS pointer, "
            "or hold objects other than tensors."
        ) from error


def _read_pickle(path: Path) -> Any:
    """Reads a file of `torch.save`, and refuses one that holds anything but tensors and bookkeeping."""
    if not zipfile.is_zipfile(path):
        return torch.load(path, map_location="cpu", weights_only=True)
    objects = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    refused = sorted(name for name in objects if name.split(".")[0] not in BOOKKEEPING)
    if refused:
        raise ExportError(
            f"{path} holds Python objects that could run code when loaded ({', '.join(refused)}). "
            "Save it again with the tensors alone."
        )
    with torch.serialization.safe_globals([(Placeholder, name) for name in objects]):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)


def _flatten(node: Any, parents: tuple[str, ...] = ()) -> Iterator[tuple[str, Tensor]]:
    if isinstance(node, Tensor):
        yield "/".join(parents), node.detach()
    elif isinstance(node, Mapping):
        for key, child in node.items():
            name = ".".join(part for part in str(key).split(".") if part not in WRAPPERS)
            yield from _flatten(child, (*parents, name))
