"""Turns a call's arguments into tensors, and refuses a value that its tensor would change or cannot hold."""

import json
from collections.abc import Mapping
from difflib import get_close_matches
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from .controls import CONTROLS, EMOTIONS
from .errors import InvalidRequest

Tensors = dict[str, np.ndarray]
READING_CONTROLS = (
    "lang",
    "glossary",
    "text_normalization",
    "max_text_tokens_per_segment",
    "text_before",
    "text_after",
)


def reading_inputs(text: str, controls: Mapping[str, Any]) -> Tensors:
    """Returns the inputs with which `text_frontend` reads a text as `tts` would with these controls."""
    kept = {
        name: value for name, value in controls.items() if name in READING_CONTROLS or name not in CONTROLS
    }
    return speech_inputs(text, kept)  # It refuses a name that is no control.


def speech_inputs(text: str, controls: Mapping[str, Any]) -> Tensors:
    tensors = {"text": string("text", text)}
    for name, value in controls.items():
        if name not in CONTROLS:
            near = get_close_matches(name, CONTROLS, 1)
            hint = f"; did you mean {near[0]}?" if near else ""
            raise InvalidRequest(f"there is no control called {name!r}{hint}")
        if value is not None:
            tensors[name] = _tensor(name, glossary_text(value) if name == "glossary" else value)
    return tensors


def voice_inputs(
    name: str,
    description: str | None = None,
    notes: Mapping[str, str | None] | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> Tensors:
    tensors = {"name": string("name", name)}
    if description is not None:
        tensors["description"] = string("description", description)
    if notes:
        tensors["notes"] = string("notes", json.dumps(dict(notes), ensure_ascii=False))
    if defaults:
        from .defaults import Defaults  # Pydantic is loaded only for those who use it.

        tensors["defaults"] = string("defaults", Defaults.of(defaults).model_dump_json(exclude_unset=True))
    return tensors


def glossary_text(glossary: Any) -> Any:
    """Writes a glossary that is given as a mapping as JSON, which the server reads as YAML."""
    is_mapping = isinstance(glossary, Mapping)
    return json.dumps(dict(glossary), ensure_ascii=False, default=str) if is_mapping else glossary


def string(name: str, value: Any) -> np.ndarray:
    if not isinstance(value, str):
        raise InvalidRequest(f"{name} must be a string", name)
    try:
        return np.array([value.encode()], object)
    except UnicodeEncodeError:
        raise InvalidRequest(f"{name} must be valid UTF-8", name) from None


def clip(name: str, value: Any) -> np.ndarray:
    """Takes an audio file's bytes, its path, or a data: URL."""
    if isinstance(value, str) and value[:5].lower() == "data:":
        return string(name, value)
    if isinstance(value, str | PathLike):
        try:
            value = Path(value).read_bytes()
        except OSError as error:
            raise InvalidRequest(f"{name}: cannot read {value}: {error.strerror}", name) from error
    if not isinstance(value, bytes | bytearray | memoryview):
        raise InvalidRequest(f"{name} must be an audio file's bytes or its path", name)
    return np.array([bytes(value)], object)


def _tensor(name: str, value: Any) -> np.ndarray:
    entry = CONTROLS[name]
    match entry.kind:
        case "STRING":
            return string(name, value)
        case "CLIP":
            return clip(name, value)
        case "BOOL":
            return flag(name, value)
        case "FP32" if entry.length > 1:
            return _vector(name, value, entry.length)
        case "FP32":
            return _float(name, value)
        case "INT32" | "INT64":
            return _integer(name, value, np.iinfo(entry.kind.lower()))


def flag(name: str, value: Any) -> np.ndarray:
    if not isinstance(value, bool | np.bool_):
        raise InvalidRequest(f"{name} must be true or false", name)
    return np.array([value])


def _vector(name: str, value: Any, length: int) -> np.ndarray:
    if not isinstance(value, list | tuple | np.ndarray) or len(value) != length:
        meanings = f": {', '.join(EMOTIONS)}" if name == "emo_vector" else ""
        raise InvalidRequest(f"{name} must be {length} numbers{meanings}", name)
    return np.concatenate([_float(name, number) for number in value])


def _float(name: str, value: Any) -> np.ndarray:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InvalidRequest(f"{name} must be a number", name)
    return _within(name, value, np.finfo(np.float32))


def _integer(name: str, value: Any, limits: np.iinfo) -> np.ndarray:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InvalidRequest(f"{name} must be a whole number", name)
    return _within(name, value, limits)


def _within(name: str, value: Any, limits: np.iinfo | np.finfo) -> np.ndarray:
    if not int(limits.min) <= value <= int(limits.max):
        raise InvalidRequest(f"{name} is out of range: {value}", name)
    return np.array([value], limits.dtype)
