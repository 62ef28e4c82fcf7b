"""Reads a file of `torch.save` without importing or constructing any class that it names."""

import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch

from ..errors import ExportError

# Training scripts store their settings and statistics beside the weights, as objects from these packages.
BOOKKEEPING_PACKAGES = {
    *("_codecs", "argparse", "datetime", "numpy", "omegaconf", "pathlib", "typing"),
    *("accelerate", "peft", "transformers"),
}
BOOKKEEPING_CLASSES = {
    *(f"builtins.{name}" for name in ("bool", "bytes", "float", "frozenset", "int", "list", "str", "tuple")),
    "torch.torch_version.TorchVersion",
    "types.SimpleNamespace",
}
# A pickle fills these item by item, and they may hold the weights themselves.
MAPPINGS = {
    "builtins.dict",
    "collections.defaultdict",
    "easydict.EasyDict",
    "lightning.fabric.utilities.data.AttributeDict",
    "lightning_fabric.utilities.data.AttributeDict",
    "munch.Munch",
}


class Placeholder:
    """Takes the place of a bookkeeping object, so that its class is neither imported nor called."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


class EmptyMapping:
    """Takes the place of a kind of dictionary, with one of the few that torch's unpickler will fill."""

    def __new__(cls, *arguments: object) -> Any:
        return OrderedDict()


def read_pickle(path: Path) -> Any:
    """Refuses a file that holds anything but tensors and bookkeeping."""
    if not zipfile.is_zipfile(path):
        return torch.load(path, map_location="cpu", weights_only=True)
    stand_ins = {name: _stand_in(name) for name in torch.serialization.get_unsafe_globals_in_checkpoint(path)}
    if refused := sorted(name for name, stand_in in stand_ins.items() if not stand_in):
        raise ExportError(
            f"{path} holds Python objects that could run code when loaded ({', '.join(refused)}). "
            "Save it again with the tensors alone."
        )
    with torch.serialization.safe_globals([(kind, name) for name, kind in stand_ins.items() if kind]):
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)


def _stand_in(name: str) -> type | None:
    if name in MAPPINGS:
        return EmptyMapping
    return Placeholder if name in BOOKKEEPING_CLASSES or name.split(".")[0] in BOOKKEEPING_PACKAGES else None
