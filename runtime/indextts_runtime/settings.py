"""What may differ between two servers of one repository. The models read it from the environment."""

import os
from dataclasses import dataclass, fields
from typing import Any

from .errors import SetupError

PREFIX = "INDEXTTS_"
MEBIBYTE = 1 << 20


@dataclass(frozen=True)
class Settings:
    kv_cache_mb: int = 5120
    max_sequences: int = 32
    voice_cache_mb: int = 256
    threads: int = 0  # For each engine. 0 is one for each core.
    default_voice: str = ""  # The path of a clip. Empty means the repository's own.

    def __post_init__(self) -> None:
        for name, least in {"kv_cache_mb": 1, "max_sequences": 1, "voice_cache_mb": 0, "threads": 0}.items():
            if getattr(self, name) < least:
                raise SetupError(f"--{name.replace('_', '-')} must be at least {least}")

    @classmethod
    def from_environment(cls) -> "Settings":
        values: dict[str, Any] = {}
        for field in fields(cls):
            variable = PREFIX + field.name.upper()
            if text := os.environ.get(variable):
                try:
                    values[field.name] = int(text) if field.type is int else text
                except ValueError:
                    raise SetupError(f"{variable} must be a whole number, not {text!r}") from None
        return cls(**values)

    def to_environment(self) -> dict[str, str]:
        return {PREFIX + field.name.upper(): str(getattr(self, field.name)) for field in fields(self)}
