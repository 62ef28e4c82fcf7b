"""Holds the settings that may differ between two servers of one repository."""

import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from .errors import SetupError

PREFIX = "INDEXTTS_"
# This variable holds the secret that marks the models' calls to each other. `serve` draws one for each run.
INNER_KEY = "INDEXTTS_INNER_KEY"
MEBIBYTE = 1 << 20
SHARED_MEMORY = Path("/dev/shm")  # Triton and the models exchange every tensor through files here.
# The other whole-number settings may also be 0.
POSITIVE_SETTINGS = ("kv_cache_mb", "max_requests", "answer_buffer_mb")


@dataclass(frozen=True)
class Settings:
    """Holds the options of `serve`, which reach the models' processes as `INDEXTTS_*` variables."""

    device: str = ""  # It is `cpu`, `cuda` or `cuda:N`. Empty means the device that export chose.
    device_memory_mb: int = 0  # 0 means the whole GPU.
    fusion: str = "auto"  # Compiled graphs and our kernels are `on`, `off`, or with `auto` used on a GPU.
    kv_cache_mb: int = 5120
    max_sequences: int = 0  # So many are decoded at once. 0 means as many as the KV cache suits.
    voice_cache_mb: int = 256
    prompt_cache_mb: int = 768  # The `fastest` preset keeps its prompts' keys and values in this memory.
    threads: int = 0  # Each engine gets this many. 0 means one for each core.
    default_voice: str = ""  # This is the path of a clip. Empty means the repository's own clip.
    voices_dir: str = ""  # Empty means the user's data folder.
    glossary: str = ""  # This is the path of a glossary that adds to the exported one.
    emotion_device: str = "cpu"  # The Qwen emotion model runs here.
    max_requests: int = 128  # This many run at once in each of `tts` and `tts_stream`.
    max_queue: int = 128  # This many more may wait.
    max_streams: int = 0  # This many live streams are made at once. 0 means as many as are measured to fit.
    timeout_seconds: int = 0  # A request may take this long. 0 means no limit.
    answer_buffer_mb: int = 2048  # Triton holds the answers that are not yet delivered in this memory.
    stall_seconds: int = 30  # A process that makes no progress for this long is restarted. 0 means never.
    drain_seconds: int = 600  # After SIGTERM, running requests have this long to finish.
    triton_home: str = ""  # This names an installed Triton, such as /opt/tritonserver. Empty is the wheel's.

    def __post_init__(self) -> None:
        if self.fusion not in ("auto", "on", "off"):
            raise SetupError(f"--fusion must be auto, on or off, not {self.fusion!r}")
        for field in fields(self):
            least = 1 if field.name in POSITIVE_SETTINGS else 0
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
