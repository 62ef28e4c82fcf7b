"""Builds the named tensors that models send to each other, and reads checked values out of them."""

from typing import TypeVar

import numpy as np

from .errors import InvalidInput

Tensors = dict[str, np.ndarray]
Number = TypeVar("Number", int, float)


def strings(*values: str | bytes) -> np.ndarray:
    return np.array([value.encode() if isinstance(value, str) else value for value in values], dtype=object)


def int32(*values: int) -> np.ndarray:
    return np.array(values, np.int32)


def int64(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def float32(*values: float) -> np.ndarray:
    return np.array(values, np.float32)


def shortest_decimal(value: np.float32) -> float:
    """Recovers the number that the caller typed. As a float32, 1.2 is a little more than 1.2."""
    return float(str(value))


def read_strings(tensors: Tensors, name: str) -> list[str]:
    try:
        return [value.decode() for value in tensors.get(name, ())]
    except UnicodeDecodeError:
        raise InvalidInput(name, "must be UTF-8") from None


def read_string(tensors: Tensors, name: str, default: str = "") -> str:
    values = read_strings(tensors, name)
    return values[0] if values else default


def read_number(tensors: Tensors, name: str, default: Number, low: Number, high: Number) -> Number:
    """Returns a number of the same type as `default`, and refuses one outside `low` to `high`."""
    if name not in tensors:
        return default
    raw = tensors[name][0]
    value = type(default)(shortest_decimal(raw) if isinstance(raw, np.floating) else raw)
    if not low <= value <= high:
        raise InvalidInput(name, f"must be between {low} and {high}, not {value}")
    return value


def read_array(tensors: Tensors, name: str, *shape: int | range) -> np.ndarray:
    """Returns an array of finite numbers. `shape` gives each axis its length, or a range of lengths."""
    array = tensors.get(name)
    allowed = [axis if isinstance(axis, range) else range(axis, axis + 1) for axis in shape]
    if array is None:
        fault = "it is missing"
    elif not _has_shape(array, allowed):
        fault = f"it has shape {list(array.shape)}"
    elif not np.isfinite(array).all():
        fault = "it holds NaN or infinity"
    else:
        return array
    axes = ", ".join(f"{axis[0]} to {axis[-1]}" if len(axis) > 1 else str(axis[0]) for axis in allowed)
    raise InvalidInput(name, f"must be finite numbers of shape [{axes}]; {fault}")


def _has_shape(array: np.ndarray, allowed: list[range]) -> bool:
    if array.ndim != len(allowed):
        return False
    return all(length in lengths for length, lengths in zip(array.shape, allowed, strict=True))


def check_range(values: np.ndarray, name: str, low: float, high: float) -> None:
    outside = values[(values < low) | (values > high)]
    if len(outside):
        raise InvalidInput(name, f"must be between {low} and {high}, not {outside[0]}")


def read_flag(tensors: Tensors, name: str, default: bool) -> bool:
    return bool(tensors[name][0]) if name in tensors else default
