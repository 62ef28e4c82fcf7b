"""Holds a process and its children to a cap on their growth, and on time."""

import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

MB = 1_000_000
RUNAWAY_BYTES = 2000 * MB  # So far past its cap, the service is killed, to spare the machine.


def held_bytes(processes):
    """Adds up private pages and the server's files in /dev/shm, which each process maps many times over."""
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            usage = process.memory_info()
            total += usage.rss - usage.shared
    for region in Path("/dev/shm").glob(f"indextts_{processes[0].pid}_*"):
        with suppress(OSError):
            total += region.stat().st_size
    return total


class Growth:
    """The most that the processes have grown. `cap` may be lowered once the answer's size is known."""

    def __init__(self, cap):
        self.cap, self.peak = cap, 0


@contextmanager
def growing_at_most(process, cap, seconds=120):
    root = psutil.Process(process.pid)
    processes, growth, done = [root, *root.children(recursive=True)], Growth(cap), threading.Event()
    before, deadline = held_bytes(processes), time.monotonic() + seconds

    def watch():
        while not done.wait(0.01):
            growth.peak = max(growth.peak, held_bytes(processes) - before)
            if growth.peak > cap + RUNAWAY_BYTES or time.monotonic() > deadline:
                for each in processes:
                    with suppress(psutil.Error):
                        each.kill()
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield growth
    finally:
        done.set()
        watcher.join()
    print(f"grew by {growth.peak / MB:.0f} MB, of {growth.cap / MB:.0f} MB allowed")
    assert growth.peak <= growth.cap
