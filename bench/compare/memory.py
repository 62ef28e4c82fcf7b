"""Measures the peak memory of a process and its children, on the host. A bare GPU machine may lack psutil."""

import os
import re
import threading
from contextlib import suppress
from pathlib import Path

SAMPLE_SECONDS = 0.2


class MemoryWatch:
    """Watches a process and its children from a thread.

    Private memory is sampled, which is cheap. Mapped files take long to count, so that is done only when
    the peak is taken.
    """

    def __init__(self, root: int) -> None:
        self._root = root
        self._peak = 0
        self._stopped = threading.Event()
        self._family = [root]
        self._is_settled = False  # Once the process has started, it gets no more children.
        threading.Thread(target=self._sample, daemon=True).start()

    def take_peak(self) -> float:
        """Returns the peak in GiB since the last call."""
        self._family = _family(self._root)
        self._is_settled = True
        peak = max(self._peak, self._private())
        self._peak = 0
        maps = "".join(_read(process, "smaps_rollup") for process in self._family)
        mapped = sum(map(int, re.findall(r"Pss_(?:File|Shmem): +(\d+)", maps)))
        return (peak + 1024 * mapped) / 2**30

    def stop(self) -> None:
        self._stopped.set()

    def _private(self) -> int:
        counts = filter(None, (_read(process, "statm").split() for process in self._family))
        return os.sysconf("SC_PAGE_SIZE") * sum(
            int(resident) - int(shared) for _, resident, shared, *_ in counts
        )

    def _sample(self) -> None:
        while not self._stopped.wait(SAMPLE_SECONDS):
            if not self._is_settled:
                self._family = _family(self._root)
            self._peak = max(self._peak, self._private())


def _family(root: int) -> list[int]:
    processes = [int(name) for name in os.listdir("/proc") if name.isdigit()]  # noqa: PTH208
    parents = {each: re.findall(r"^PPid:\s+(\d+)", _read(each, "status"), re.MULTILINE) for each in processes}
    family = [root]
    for member in family:
        family += [each for each in processes if parents[each] == [str(member)]]
    return family


def _read(process: int, name: str) -> str:
    with suppress(OSError):  # A process may end between two looks.
        return Path(f"/proc/{process}/{name}").read_text(errors="replace")
    return ""
