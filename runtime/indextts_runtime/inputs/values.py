"""Converts between an input's tensor and its value, and checks the value against the table."""

from typing import Any

import numpy as np

from indextts_protocol.table import TABLE, Input

from ..errors import InvalidInput
from ..manifest.manifests import Manifest
from ..tensors import Tensors, read_flag, read_number, read_string, shortest_decimal
from .clips import read_clip
from .limits import served_input

NUMPY_TYPES = {"BOOL": np.bool_, "INT32": np.int32, "INT64": np.int64, "FP32": np.float32}


def read_input(tensors: Tensors, name: str, manifest: Manifest) -> Any:
    """Returns the input's checked value, or its default if the request leaves it out."""
    entry = served_input(name, manifest)
    if name not in tensors:
        return entry.default
    match entry.kind:
        case "STRING":
            return _read_text(tensors, name, entry)
        case "CLIP":
            return read_clip(tensors, name)
        case "BOOL":
            return read_flag(tensors, name, entry.default)
        case "FP32" if entry.length > 1:
            return _read_weights(tensors, name, entry)
        case "FP32":
            return read_number(tensors, name, 0.0, entry.low, entry.high)
        case "INT32" | "INT64":
            return read_number(tensors, name, 0, int(entry.low), int(entry.high))


def is_fixed_default(name: str, value: object) -> bool:
    """A repository may lower a default to its limit, but a value that passed that limit is then not it."""
    return value == TABLE[name].default and name != "diffusion_steps"


def as_tensor(name: str, value: float) -> np.ndarray:
    """Makes the tensor that passes a number or a flag on to an inner model."""
    return np.array([value], NUMPY_TYPES[TABLE[name].kind])


def _read_text(tensors: Tensors, name: str, entry: Input) -> str:
    text = read_string(tensors, name)
    if entry.high and len(text) > entry.high:
        raise InvalidInput(name, f"may have at most {entry.high:,} characters; this has {len(text):,}")
    return text


def _read_weights(tensors: Tensors, name: str, entry: Input) -> list[float]:
    weights = [shortest_decimal(weight) for weight in tensors[name]]
    if not all(entry.low <= weight <= entry.high for weight in weights):
        raise InvalidInput(
            name, f"must be {entry.length} weights between {entry.low} and {entry.high}, not {weights}"
        )
    return weights
