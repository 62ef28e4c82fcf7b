"""Shares one simulated card among the models' processes, through a small file.

As on a real card, a process queues work and goes on, and waits only when it reads a result. No process runs
the card: whoever looks first brings every queue up to the present.
"""

import fcntl
import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PROCESSES = ("gpt_decoder", "s2mel", "bigvgan", "conditioning_encoders")
DECODER = 0
COUNT = len(PROCESSES)
# The file has the last update's time, the card's busy seconds, and for each process its queued seconds, its
# fill and the processor time that it has spent on waiting.
LAYOUT = struct.Struct(f"{2 + 3 * COUNT}d")
SPIN_SECONDS = 1e-4
# These two are assumptions. Without MPS, the card loses some time at each switch between processes.
TIME_SLICED_RATE = 0.95
DECODER_RATE_UNDER_MPS = 0.8  # It has priority, but its kernels wait for running blocks to end.


class Timeline:
    """One process's view of the card."""

    def __init__(self, path: Path, has_mps: bool) -> None:
        self._file = os.open(path, os.O_RDWR | os.O_CREAT)
        self._has_mps = has_mps
        self._queued, self._fill, self._busy = [0.0] * COUNT, [1.0] * COUNT, 0.0
        self._waiting_cpu = [0.0] * COUNT

    def queue(self, process: int, seconds: float, fill: float) -> None:
        """Adds work that would take `seconds` alone, and fills the card for this share of them."""
        with self._now():
            self._queued[process] += seconds
            self._fill[process] = fill

    def wait(self, process: int) -> None:
        """Returns when the process's work is done. Others can only delay that, so it never oversleeps."""
        began = time.thread_time()
        while True:
            with self._now():
                queued, seconds = self._queued.copy(), 0.0
                self._waiting_cpu[process] += time.thread_time() - began
            began = time.thread_time()
            while queued[process]:
                seconds += self._advance(queued, float("inf"))
            if not seconds:
                return
            # A sleep ends late, and CUDA's own wait does not, since it spins.
            ends = time.monotonic() + seconds
            time.sleep(max(0, seconds - SPIN_SECONDS))
            while time.monotonic() < ends:
                os.sched_yield()

    def busy_seconds(self) -> float:
        """Returns for how long the card has had any work."""
        with self._now():
            return self._busy

    def waiting_cpu_seconds(self) -> dict[str, float]:
        """Returns the processor time that each process has spent on waiting, the simulation's own cost."""
        with self._now():
            return dict(zip(PROCESSES, self._waiting_cpu, strict=True))

    @contextmanager
    def _now(self) -> Iterator[None]:
        fcntl.flock(self._file, fcntl.LOCK_EX)
        try:
            stored = os.pread(self._file, LAYOUT.size, 0) or bytes(LAYOUT.size)
            updated, self._busy, *values = LAYOUT.unpack(stored)
            self._queued, self._fill = values[:COUNT], values[COUNT : 2 * COUNT]
            self._waiting_cpu = values[2 * COUNT :]
            left = (now := time.monotonic()) - updated
            while left > 0 and any(self._queued):
                passed = self._advance(self._queued, left)
                left, self._busy = left - passed, self._busy + passed
            yield
            os.pwrite(
                self._file, LAYOUT.pack(now, self._busy, *self._queued, *self._fill, *self._waiting_cpu), 0
            )
        finally:
            fcntl.flock(self._file, fcntl.LOCK_UN)

    def _advance(self, queued: list[float], most_seconds: float) -> float:
        """Works the queues off until one of them empties, and returns the seconds that took."""
        rates = self._rates([process for process, seconds in enumerate(queued) if seconds])
        seconds = min(most_seconds, *(queued[process] / rate for process, rate in rates.items()))
        for process, rate in rates.items():
            left = queued[process] - seconds * rate
            queued[process] = left if left > 1e-9 else 0.0
        return seconds

    def _rates(self, busy: list[int]) -> dict[int, float]:
        if len(busy) == 1:
            return {busy[0]: 1}
        if not self._has_mps:
            return dict.fromkeys(busy, TIME_SLICED_RATE / len(busy))
        rates = {DECODER: DECODER_RATE_UNDER_MPS} if DECODER in busy else {}
        room = 1 - sum(rate * self._fill[process] for process, rate in rates.items())
        others = [process for process in busy if process != DECODER]
        # A tenth more than the fill is counted, as two processes' kernels never fit together exactly.
        wanted = sum(min(1, self._fill[process] + 0.1) for process in others)
        return rates | dict.fromkeys(others, min(1, room / wanted))
