"""Facts about this machine's processor."""

import os
import platform
import re
from pathlib import Path

import numpy as np


def cpu_name() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text("ascii", "replace"))
    return found[1] if found else platform.machine()


def usable_cores() -> int:
    """Physical cores that this process may run on. A second thread on a core only slows matrix products."""
    cores = set()
    for cpu in os.sched_getaffinity(0):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.add(siblings.read_text(encoding="ascii") if siblings.exists() else str(cpu))
    return len(cores)


def prepare_to_flush_subnormals() -> None:
    """Sharp attention makes subnormal numbers and dead weights hold them, which slows a CPU tenfold or more.

    So the engines flush them to zero, on the calling thread and on those that it starts later. NumPy warns
    if it first learns a type's limits after that, so it learns them here.
    """
    for kind in (np.float32, np.float64):
        np.finfo(kind)
