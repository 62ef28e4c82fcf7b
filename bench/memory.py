"""Measures the peak memory of a process and its children, on the host."""

import re
import threading
from contextlib import suppress
from pathlib import Path

import psutil

SAMPLE_SECONDS = 0.2


class MemoryWatch:
    """Watches a process and its children from a thread.

    Private memory is sampled, which is cheap. Mapped files take long to count, so that is done only when
    the peak is taken.
    """

    def __init__(self, root: psutil.Process) -> None:
        self._root = root
        self._peak = 0
        self._stopped = threading.Event()
        self._family = [root]
        self._is_settled = False  # Once the process has started, it gets no more children.
        threading.Thread(target=self._sample, daemon=True).start()

    def take_peak(self) -> float:
        """Returns the peak in GiB since the last call."""
        self._family = [self._root, *self._root.children(recursive=True)]
        self._is_settled = True
        peak = max(self._peak, self._private())
        self._peak = 0
        maps = "".join(Path(f"/proc/{process.pid}/smaps_rollup").read_text() for process in self._family)
        mapped = sum(map(int, re.findall(r"Pss_(?:File|Shmem): +(\d+)", maps)))
        return (peak + 1024 * mapped) / 2**30

    def stop(self) -> None:
        self._stopped.set()

    def _private(self) -> int:
        return sum(memory.rss - memory.shared for memory in map(psutil.Process.memory_info, self._family))

    def _sample(self) -> None:
        while not self._stopped.wait(SAMPLE_SECONDS):
            with suppress(psutil.Error):  # A child may end between two looks.
                if not self._is_settled:
                    self._family = [self._root, *self._root.children(recursive=True)]
                self._peak = max(self._peak, self._private())
