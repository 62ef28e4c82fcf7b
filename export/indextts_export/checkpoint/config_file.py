"""Reads a checkpoint's YAML or JSON settings."""

import json
from pathlib import Path
from typing import Any

import yaml

from ..errors import ExportError

REQUIRED = object()


class ConfigFile:
    """Holds one file of settings, and raises errors that name the file and the key."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            content = path.read_bytes()
            self._root = json.loads(content) if path.suffix == ".json" else yaml.safe_load(content)
        except (ValueError, yaml.YAMLError) as error:
            raise ExportError(f"{path} cannot be parsed: {error}") from error

    def get(self, key: str, default: Any = REQUIRED) -> Any:
        """Returns the value at a dotted key, such as `gpt.heads`."""
        node = self._root
        for part in key.split("."):
            if not isinstance(node, dict) or part not in node:
                if default is REQUIRED:
                    raise ExportError(f"{self.path}: setting '{key}' is missing")
                return default
            node = node[part]
        return node

    def count(self, key: str) -> int:
        """Returns the value at a dotted key, which must be a whole number."""
        value = self.get(key)
        if not isinstance(value, int) or value < 0:
            raise ExportError(f"{self.path}: '{key}' must be a whole number, not {value!r}")
        return value

    def require(self, expected: dict[str, Any]) -> None:
        """Refuses a variant of the architecture that has the same tensors but computes something else."""
        for key, value in expected.items():
            found = self.get(key, default=value)
            if found != value:
                raise ExportError(f"{self.path}: '{key}' is {found!r}; only {value!r} is supported")
