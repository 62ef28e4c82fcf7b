"""Named tensors, as models send them to each other, and reading single values out of them."""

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
    """What the caller typed. As a float32, 1.2 is a little more than 1.2."""
    return float(str(value))


def read_strings(tensors: Tensors, name: str) -> list[str]:
    try:
        return [value.decode() for value in tensors.get(name, ())]
    except UnicodeDecodeError:
        raise InvalidInput(f"{name} must be UTF-8") from None


def read_string(tensors: Tensors, name: str, default: str = "") -> str:
    return next(iter(read_strings(tensors, name)), default)


def read_number(tensors: Tensors, name: str, default: Number, low: Number, high: Number) -> Number:
    if name not in tensors:
        return default
    raw = tensors[name][0]
    value = type(default)(shortest_decimal(raw) if isinstance(raw, np.floating) else raw)
    if not low <= value <= high:
        raise InvalidInput(f"{name} must be between {low} and {high}, not {value}")
    return value


def read_array(tensors: Tensors, name: str, *shape: int | range) -> np.ndarray:
    """Finite numbers. Each axis has the length given, or one in the range given."""
    array, allowed = tensors.get(name), [n if isinstance(n, range) else range(n, n + 1) for n in shape]
    if array is None:
        fault = "it is missing"
    elif array.ndim != len(shape) or not all(map(range.__contains__, allowed, array.shape)):
        fault = f"it has shape {list(array.shape)}"
    elif not np.isfinite(array).all():
        fault = "it holds NaN or infinity"
    else:
        return array
    axes = ", ".join(f"{n[0]} to {n[-1]}" if len(n) > 1 else str(n[0]) for n in allowed)
    raise InvalidInput(f"{name} must be finite numbers of shape [{axes}]; {fault}")


def check_range(values: np.ndarray, name: str, low: float, high: float) -> None:
    if len(outside := values[(values < low) | (values > high)]):
        raise InvalidInput(f"{name} must be between {low} and {high}, not {outside[0]}")


def read_flag(tensors: Tensors, name: str, default: bool) -> bool:
    return bool(tensors[name][0]) if name in tensors else default
