"""Reads a file of weights without running any code from it."""

import pickle
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from .errors import ExportError

# Distributed training wraps modules, and the wrappers' names end up in the tensors' names.
WRAPPERS = {"module", "_fsdp_wrapped_module", "_orig_mod"}
# Training scripts store their settings and statistics beside the weights, as objects from these packages.
BOOKKEEPING = {"_codecs", "argparse", "datetime", "numpy", "omegaconf", "pathlib", "typing"}


class Placeholder:
    """Takes the place of a bookkeeping object, so that its class is neither imported nor called."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


class TensorFile:
    """A file's tensors by name. A `/` in a name is one level of nested dictionaries."""

    def __init__(self, path: Path, strip: str = "") -> None:
        self.path = path
        self._tensors = {name.removeprefix(strip): tensor for name, tensor in _flatten(_read(path))}

    def __contains__(self, name: str) -> bool:
        return name in self._tensors or f"{name}_v" in self._tensors

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __getitem__(self, name: str) -> Tensor:
        """The tensor in float32, with weight norm folded in if it is stored as `_g` and `_v`."""
        if name in self._tensors:
            return self._tensors[name].float()
        if f"{name}_v" not in self._tensors and f"{name}_g" not in self._tensors:
            raise ExportError(f"{self.path}: tensor '{name}' is missing")
        direction = self[f"{name}_v"]
        if direction.ndim < 2:
            raise self.misshapen(f"{name}_v", "two or more axes")
        length = self.shaped(f"{name}_g", (len(direction), *[1] * (direction.ndim - 1)))
        norm = torch.linalg.vector_norm(direction, dim=tuple(range(1, direction.ndim)), keepdim=True)
        return direction * (length / norm)

    def shaped(self, name: str, shape: tuple[int, ...]) -> Tensor:
        """The tensor, which must have this shape. A convolution of kernel 1 counts as a matrix."""
        stored = f"{name}_v" if f"{name}_v" in self._tensors else name
        found = tuple(self[stored].shape) if stored in self._tensors else tuple(self[name].shape)
        if found != shape and not (len(shape) == 2 and found == (*shape, 1)):
            raise self.misshapen(stored, str(list(shape)))
        return self[name].reshape(shape)

    def size(self, name: str, axis: int = 0) -> int:
        """For the dimensions that no configuration file states."""
        shape = self[name].shape
        if len(shape) <= axis or not shape[axis]:
            raise self.misshapen(name, f"a length along axis {axis}")
        return shape[axis]

    def misshapen(self, name: str, expected: str) -> ExportError:
        found = list(self._tensors[name].shape)
        return ExportError(f"{self.path}: tensor '{name}' has shape {found}, expected {expected}")


def _read(path: Path) -> Any:
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        if not zipfile.is_zipfile(path):
            return torch.load(path, map_location="cpu", weights_only=True)
        objects = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        if refused := sorted(name for name in objects if name.split(".")[0] not in BOOKKEEPING):
            raise ExportError(
                f"{path} holds Python objects that could run code when loaded ({', '.join(refused)}). "
                "Save it again with the tensors alone."
            )
        with torch.serialization.safe_globals([(Placeholder, name) for name in objects]):
            return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (
        pickle.UnpicklingError,
        SafetensorError,
        RuntimeError,
        EOFError,
        LookupError,
        ValueError,
    ) as error:
        raise ExportError(
            f"{path} cannot be read as weights. It may be cut short, be a Git LFS pointer, "
            "or hold objects other than tensors."
        ) from error


def _flatten(node: Any, parents: tuple[str, ...] = ()) -> Iterator[tuple[str, Tensor]]:
    if isinstance(node, Tensor):
        yield "/".join(parents), node.detach()
    elif isinstance(node, Mapping):
        for key, child in node.items():
            name = ".".join(part for part in str(key).split(".") if part not in WRAPPERS)
            yield from _flatten(child, (*parents, name))
