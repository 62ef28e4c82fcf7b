"""Runs the programs of an install quietly. Each gets one line on the screen, and its output goes to a log."""

from __future__ import annotations

import re
import shutil
import subprocess
import sys
import time
from collections import deque
from pathlib import Path

LOG = Path("build/install.log")
LINES_SHOWN = 12
PROGRESS = re.compile(r"\s*(Collecting|Downloading|Building|Installing) ")


class SetupFailed(Exception):
    """Its message names the cause, and what to do about it."""


class Step:
    """Shows a title while its programs run, and in a terminal also what they are busy with."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._last_lines: deque[str] = deque(maxlen=LINES_SHOWN)

    def __enter__(self) -> Step:
        self._began = time.monotonic()
        print(f"{self._title} ...", end="", flush=True)
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        outcome = "stopped" if kind else f"{time.monotonic() - self._began:.0f} s"
        self._show("")
        print(outcome if sys.stdout.isatty() else f" {outcome}", flush=True)

    def succeeds(self, *command: str | Path) -> bool:
        self._last_lines.clear()
        LOG.parent.mkdir(exist_ok=True)
        with LOG.open("a", encoding="utf-8") as log:
            print("$", *command, file=log)
            process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", errors="replace"
            )
            for line in process.stdout or ():
                log.write(line)
                self._last_lines.append(line)
                if PROGRESS.match(line):
                    self._show(line.strip())
        return process.wait() == 0

    def run(self, *command: str | Path, advice: str = "") -> None:
        if not self.succeeds(*command):
            ending = "".join(f"  {line}" for line in self._last_lines)
            message = f"that step failed. {LOG} has its output, which ends:\n{ending}{advice}"
            raise SetupFailed(message.strip())

    def _show(self, activity: str) -> None:
        if sys.stdout.isatty():
            line = f"{self._title} ... {activity}"[: shutil.get_terminal_size().columns - 1]
            print(f"\r\x1b[K{line}", end="", flush=True)
