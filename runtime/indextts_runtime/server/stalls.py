"""Notices a process that lives but has stopped working, and tells it from a long step on a slow CPU."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import psutil

from ..progress import Report, read_report

LOOK_SECONDS = 1
# No more than this counts between two looks. After a longer gap the whole machine was paused, not a model.
LONGEST_GAP_SECONDS = 6
BUSY_SHARE = 0.05  # A process that uses this much of a core is computing, and not only taking calls.
COMPUTING_FACTOR = 20  # A step that keeps computing is given this many times as long as one that waits.


@dataclass
class Standstill:
    """How long one process has shown the same step, or the same heartbeat."""

    mark: tuple[int, int]
    cpu_seconds: float  # This is its total when it was last seen to compute.
    seconds: float = 0
    idle_seconds: float = 0


class StallWatch:
    """Watches the models' reports of progress. With a limit of 0 seconds it finds nothing."""

    def __init__(
        self, models: dict[psutil.Process, str], folder: str, seconds: int, is_busy: Callable[[], bool]
    ) -> None:
        """`is_busy` tells whether a request is waiting, or Triton itself gives no answer."""
        self._models, self._folder, self._limit, self._is_busy = models, folder, seconds, is_busy
        self._standstills: dict[psutil.Process, Standstill] = {}
        self._last_work: list[int] = []
        self._unserved_seconds = 0.0
        self._looked = time.monotonic()

    def fault(self) -> str | None:
        gap = time.monotonic() - self._looked
        if not self._limit or gap < LOOK_SECONDS:
            return None
        self._looked += gap
        gap = min(gap, LONGEST_GAP_SECONDS)
        reports = {each: report for each in self._models if (report := read_report(self._folder, each.pid))}
        for process, report in reports.items():
            if seconds := self._stuck_seconds(process, report, gap):
                return f"model '{self._models[process]}' has made no progress for {seconds:.0f} s"

        last_work = [report.last_work for report in reports.values()]
        is_working = last_work != self._last_work or any(report.oldest_step for report in reports.values())
        self._last_work = last_work
        self._unserved_seconds = 0 if is_working or not self._is_busy() else self._unserved_seconds + gap
        if self._unserved_seconds > self._limit:
            return f"tritonserver has served no request for {self._unserved_seconds:.0f} s"
        return None

    def _stuck_seconds(self, process: psutil.Process, report: Report, gap: float) -> float:
        """Returns how long the process has stood still, if that is too long, and otherwise 0."""
        mark = (report.oldest_step, 0 if report.oldest_step else report.heartbeat)
        still = self._standstills.get(process)
        if still is None or still.mark != mark:
            self._standstills[process] = Standstill(mark, _cpu_seconds(process))
            return 0
        cpu_seconds = _cpu_seconds(process) + _workers_cpu_seconds(process)
        still.seconds += gap
        still.idle_seconds += gap
        if cpu_seconds - still.cpu_seconds > BUSY_SHARE * self._limit:
            still.cpu_seconds, still.idle_seconds = cpu_seconds, 0
        is_stuck = still.idle_seconds > self._limit or still.seconds > COMPUTING_FACTOR * self._limit
        return still.seconds if is_stuck else 0


def _cpu_seconds(process: psutil.Process) -> float:
    with suppress(psutil.Error):
        times = process.cpu_times()
        return float(times.user + times.system)
    return 0


def _workers_cpu_seconds(process: psutil.Process) -> float:
    """Finding a model's workers reads every process of the machine, so it is done only at a standstill."""
    with suppress(psutil.Error):
        return sum(map(_cpu_seconds, process.children()))
    return 0
