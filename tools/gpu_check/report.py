"""Writes the report, which is the one file that a bug report needs."""

import importlib.metadata
import platform
import shlex
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from indextts_runtime.engines.host_cpu import cpu_name, usable_cores
from indextts_runtime.settings import Settings
from testkit.paths import CHECKOUT

PACKAGES = ("torch", "numpy", "safetensors", "onnx", "tensorrt", "triton", "nvidia-cudnn", "nvidia-cublas")
CARD_COLUMNS = "index,name,driver_version,memory.total,memory.used,compute_mode"


class Report:
    """The report file. Each line gets a time stamp, and is on disk as soon as it is on the screen."""

    def __init__(self, path: Path, append: bool) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self._file = path.open("a" if append else "w", encoding="utf-8")
        self._began = time.monotonic()
        self._lock = threading.Lock()

    def write(self, text: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self._began), 60)
        home = str(Path.home())
        if home != "/":  # The file is meant to be posted, and the path names its user.
            text = text.replace(f"{home}/", "~/")
        with self._lock:
            for line in text.splitlines() or [""]:
                stamped = f"{minutes:2}:{seconds:02} {line}".rstrip()
                print(stamped, file=self._file, flush=True)
                with suppress(OSError):  # The terminal may be gone.
                    print(stamped, flush=True)

    def describe_machine(self) -> None:
        installed = {f"{each.name} {each.version}" for each in importlib.metadata.distributions()}
        defaults = asdict(Settings())
        # Only numbers are reported, because the other settings are paths.
        settings = {
            name: value
            for name, value in asdict(Settings.from_environment()).items()
            if isinstance(value, int) and value != defaults[name]
        }
        machine = {
            "date": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
            "options": shlex.join(sys.argv[1:]) or "none",
            "settings": settings or "the defaults",
            "commit": _output("git", "-C", str(CHECKOUT), "describe", "--always", "--dirty"),
            "system": f"{platform.platform()}, Python {platform.python_version()}",
            "processor": f"{cpu_name()}, {usable_cores()} cores",
            "packages": ", ".join(sorted(name for name in installed if name.lower().startswith(PACKAGES))),
            "cards": _output("nvidia-smi", f"--query-gpu={CARD_COLUMNS}", "--format=csv"),
        }
        for name, description in machine.items():
            self.write(f"{name:10} {description}")


def _output(*command: str) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout.strip()
    return f"unknown: {command[0]} did not answer"
