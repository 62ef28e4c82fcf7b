"""What may differ between two servers of one repository. The models read it from the environment."""

import os
from dataclasses import dataclass, fields
from typing import Any

from .errors import SetupError

PREFIX = "INDEXTTS_"
INNER_KEY = "INDEXTTS_INNER_KEY"  # `serve` draws it for each run.
MEBIBYTE = 1 << 20


@dataclass(frozen=True)
class Settings:
    device: str = ""  # `cpu`, `cuda` or `cuda:N`. Empty means the one that export chose.
    device_memory_mb: int = 0  # 0 is the whole card.
    kv_cache_mb: int = 5120
    max_sequences: int = 32
    voice_cache_mb: int = 256
    threads: int = 0  # For each engine. 0 is one for each core.
    default_voice: str = ""  # The path of a clip. Empty means the repository's own.
    voices_dir: str = ""  # Empty means the user's data folder.
    glossary: str = ""  # The path of a file that adds to the exported one.
    emotion_device: str = "cpu"  # For the Qwen model.
    max_requests: int = 128  # That run at once in each of `tts` and `tts_stream`.
    max_queue: int = 128  # That wait beside those.
    timeout_seconds: int = 0  # For a request. 0 is no limit.
    answer_buffer_mb: int = 2048  # For the answers that Triton holds.
    drain_seconds: int = 600  # How long SIGTERM waits for running requests.
    triton_home: str = ""  # An installed Triton, such as /opt/tritonserver. Empty means the wheel's.

    def __post_init__(self) -> None:
        for field in fields(self):
            least = (
                1 if field.name in ("kv_cache_mb", "max_sequences", "max_requests", "answer_buffer_mb") else 0
            )
            if field.type is int and getattr(self, field.name) < least:
                raise SetupError(f"--{field.name.replace('_', '-')} must be at least {least}")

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
