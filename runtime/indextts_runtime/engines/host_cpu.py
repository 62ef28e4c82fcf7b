"""Facts about this machine's processor."""

import os
import platform
import re
from pathlib import Path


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
