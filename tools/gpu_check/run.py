"""Runs the parts in order, one at a time so that each has the whole GPU, and later exports beside them."""

import argparse
import os
import shutil
import signal
import time
from collections import Counter
from pathlib import Path

from indextts_runtime.engines.host_cpu import usable_cores
from indextts_runtime.preflight.first_start import how_it_ended

from .assignment import Assignment
from .builds import Build, weights_folder
from .child import Child
from .report import Report
from .verdicts import FAILED, NO_DEVICE, PASSED, SKIPPED

# A full-size export takes this much, with its checkpoint.
EXPORT_CORES = 4
EXPORT_MEMORY = 12 << 30
EXPORT_DISK = 12 << 30
TINY_EXPORT_DISK = 200 << 20
VERDICTS = {PASSED: "ok", FAILED: "FAILED", SKIPPED: "skipped"}


class NoDevice(Exception):
    """The device that was asked for cannot be used, so no part can run."""


def spare_exports() -> int:
    """Returns how many exports fit beside a check, which itself takes as much as two."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(0, min(usable_cores() // EXPORT_CORES, memory // EXPORT_MEMORY) - 2)


def have_room(builds: list[Build], work: Path) -> bool:
    needed = sum(TINY_EXPORT_DISK if build.is_tiny else EXPORT_DISK for build in builds)
    return shutil.disk_usage(work).free > needed


class Run:
    """One run of the check, which starts each part's process and sums up their verdicts."""

    def __init__(self, options: argparse.Namespace, work: Path, report: Report) -> None:
        work.mkdir(parents=True, exist_ok=True)
        self._options = options
        self._work = work
        self._report = report
        self._ahead: dict[Build, Child] = {}  # These exports were started before their turn.
        self._outcomes: list[tuple[int, str]] = []  # Each holds a status of VERDICTS and the part's title.

    def check(self, parts: list[tuple[Build, str]]) -> bool:
        """Runs the parts, each given by its build and kind, and returns whether nothing failed."""
        builds = list(dict.fromkeys(build for build, _ in parts))
        try:
            self._run_part(builds[0], "card")
            for index, build in enumerate(builds):
                later = builds[index + 1 :]
                self._export_ahead(build, later)
                self._check_build(build, [kind for each, kind in parts if each == build])
                if not self._options.work:
                    self._delete(build, later)
        finally:
            for child in self._ahead.values():
                child.kill()
        self._report.write("\nSummary")
        for status, part in self._outcomes:
            self._report.write(f"  {VERDICTS[status]:8}{part}")
        counts = Counter(status for status, _ in self._outcomes)
        self._report.write(f"{counts[FAILED]} of {counts.total()} parts failed, {counts[SKIPPED]} skipped")
        return not counts[FAILED]

    def _check_build(self, build: Build, kinds: list[str]) -> None:
        # Every part needs the export, which returns at once if the work folder has it.
        for kind in dict.fromkeys(["export", *kinds]):
            status = self._run_part(build, kind)
            if status == SKIPPED or (status != PASSED and kind == "export"):
                return

    def _run_part(self, build: Build, kind: str) -> int:
        began = time.monotonic()
        title = kind if kind == "card" else f"{build.name} {kind}"
        self._report.write(f"\n{title}")
        child = self._ahead.pop(build, None) or Child(kind, self._assignment(build), self._report)
        paused = list(self._ahead.values()) if kind == "timing" else []  # They would slow what is timed.
        try:
            for export in paused:
                export.signal(signal.SIGSTOP)
            status = child.wait()
        except BaseException:
            child.kill()
            raise
        for export in paused:
            export.signal(signal.SIGCONT)
        if status == NO_DEVICE and kind == "card":
            raise NoDevice(child.last_line)
        if status not in VERDICTS:
            self._report.write(f"  FAILED the process ended with {how_it_ended(status)}")
            status = FAILED
        self._outcomes.append((status, f"{title}, {time.monotonic() - began:.0f} s"))
        return status

    def _export_ahead(self, current: Build, later: list[Build]) -> None:
        for build in later[: max(0, self._options.exports_ahead)]:
            if build not in self._ahead and have_room([current, *self._ahead, build], self._work):
                self._ahead[build] = Child("export", self._assignment(build), self._report, ahead=True)

    def _delete(self, build: Build, later: list[Build]) -> None:
        shutil.rmtree(build.repository(self._work), ignore_errors=True)
        # Only a synthetic checkpoint is ours to delete.
        if build.has_recordings and all(other.checkpoint != build.checkpoint for other in later):
            shutil.rmtree(weights_folder(build.checkpoint, self._work), ignore_errors=True)

    def _assignment(self, build: Build) -> Assignment:
        return Assignment(build, self._work, self._options.device, self._options.runs, self._options.timeout)
