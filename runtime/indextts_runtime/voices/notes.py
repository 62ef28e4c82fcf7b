"""Reads a voice's notes and defaults from a call, and lays them over those that it has."""

import json
from contextlib import suppress
from typing import Any

from indextts_protocol.voices import DEFAULTS_NOTE

from ..errors import InvalidInput
from ..tensors import Tensors, read_string

MAX_NOTES = 10_000


def read_notes(inputs: Tensors) -> dict[str, str | None]:
    """Returns the notes to set. None stands for one to remove."""
    notes = _json_object(read_string(inputs, "notes", "{}"))
    if notes is None or not all(isinstance(note, str | None) for note in notes.values()):
        raise InvalidInput("notes", f"must be a JSON object of strings, in at most {MAX_NOTES:,} characters")
    return notes


def read_defaults(inputs: Tensors) -> dict[str, Any]:
    """Returns the defaults to set. None stands for one to remove."""
    if (defaults := _json_object(read_string(inputs, "defaults", "{}"))) is None:
        raise InvalidInput("defaults", f"must be a JSON object, in at most {MAX_NOTES:,} characters")
    return defaults


def defaults_in(notes: dict[str, Any]) -> dict[str, Any]:
    """Returns the defaults among the notes. A voice's owner may be using that note for something else."""
    return _json_object(notes.get(DEFAULTS_NOTE) or "{}") or {}


def changed_notes(
    notes: dict[str, str], new_notes: dict[str, str | None], new_defaults: dict[str, Any]
) -> dict[str, str]:
    result = notes | new_notes
    if new_defaults:
        defaults = _without_none(defaults_in(result) | new_defaults)
        result[DEFAULTS_NOTE] = json.dumps(defaults, ensure_ascii=False) if defaults else None
    kept = _without_none(result)
    if sum(len(name) + len(note) for name, note in kept.items()) > MAX_NOTES:
        raise InvalidInput("notes", f"may have at most {MAX_NOTES:,} characters together")
    return kept


def _without_none(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _json_object(text: str) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        values = json.loads(text) if len(text) <= MAX_NOTES else None
        if isinstance(values, dict):
            json.dumps(values, ensure_ascii=False).encode()  # Half a surrogate pair would break every list.
            return values
    return None
