"""Lets the models' processes signal to each other without a call, through a few bytes of shared memory."""

import mmap
import os
from contextlib import suppress
from pathlib import Path

from ..gate import AdmissionGate

BYTES = 8


class SharedNumber:
    """It starts as 0. In a Triton that `serve` did not start, each process has its own."""

    def __init__(self, name: str) -> None:
        memory, self.is_shared = mmap.mmap(-1, BYTES), False
        if folder := AdmissionGate().folder:
            with suppress(OSError), Path(folder, name).open("a+b") as file:
                os.posix_fallocate(file.fileno(), 0, BYTES)
                memory, self.is_shared = mmap.mmap(file.fileno(), BYTES), True
        self._values = memoryview(memory).cast("d")

    def get(self) -> float:
        return self._values[0]

    def set(self, value: float) -> None:
        self._values[0] = value
