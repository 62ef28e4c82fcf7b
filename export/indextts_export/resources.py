"""Refuses an export that this machine has too little disk or memory for, before anything is downloaded."""

import os
import re
import shutil
from collections import Counter
from pathlib import Path

from .errors import ExportError

GIGABYTE = 10**9
SKIP = "INDEXTTS_SKIP_RESOURCE_CHECK"
# The needs grow with the weights up to those of the full size. A larger file holds what export does not
# read, such as an optimiser's state.
FULL_SIZE_BYTES = 6 * GIGABYTE
MEMORY_PER_BYTE = 1.25  # This leaves out the pages of mapped files, which the system can drop.
DISK_PER_BYTE = {"float32": 1.0, "float16": 0.5, "bfloat16": 0.5, "int8": 0.5}
MEMORY_INFO = Path("/proc/meminfo")
# A container's limit is in one of these files, for cgroups of version 2 and 1.
MEMORY_LIMITS = [Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")]


def check_resources(
    destination: Path, number_format: str, weights_bytes: int, downloads: dict[Path, int] | None = None
) -> None:
    """Raises an error if memory or disk is short. `downloads` has the bytes still due in each folder."""
    if os.environ.get(SKIP):
        return
    size = min(weights_bytes, FULL_SIZE_BYTES)
    needed, found = size * MEMORY_PER_BYTE, memory_bytes()
    if found < needed:
        raise ExportError(
            f"this export needs about {needed / GIGABYTE:.1f} GB of memory, and this machine or container "
            f"has {found / GIGABYTE:.1f} GB. Add memory or swap, or export elsewhere and copy the repository."
            f" {SKIP}=1 tries all the same."
        )
    _check_disks({destination: int(size * DISK_PER_BYTE[number_format])} | (downloads or {}))


def memory_bytes() -> int:
    limits = [path.read_text(encoding="ascii").strip() for path in MEMORY_LIMITS if path.exists()]
    kibibytes = re.findall(
        r"^(?:Mem|Swap)Total: +(\d+)", MEMORY_INFO.read_text(encoding="ascii"), re.MULTILINE
    )
    installed = 1024 * sum(map(int, kibibytes))
    return min([installed, *(int(limit) for limit in limits if limit.isdigit())])


def _check_disks(writes: dict[Path, int]) -> None:
    """Adds up the writes to each file system, as the hub's cache and the repository often share one."""
    places = {
        path: next(p for p in (path.resolve(), *path.resolve().parents) if p.exists()) for path in writes
    }
    disks = {path: place.stat().st_dev for path, place in places.items()}
    totals: Counter[int] = Counter()
    for path, size in writes.items():
        totals[disks[path]] += size
    for path, place in places.items():
        needed, free = totals[disks[path]], shutil.disk_usage(place).free
        if free < needed:
            folders = " and ".join(str(other) for other in writes if disks[other] == disks[path])
            raise ExportError(
                f"this export needs about {needed / GIGABYTE:.1f} GB of disk for {folders}, and "
                f"{free / GIGABYTE:.1f} GB is free. Make room, or choose another disk: HF_HOME places the "
                f"download, and --out (REPOSITORY for make) the repository. {SKIP}=1 tries all the same."
            )
