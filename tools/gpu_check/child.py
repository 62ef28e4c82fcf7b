"""Starts and watches a part's process.

Each part has a process of its own, because CUDA gives all of its memory back only when a process ends.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

from .assignment import Assignment
from .processes import child_environment
from .report import Report

HEARTBEAT_SECONDS = 60
# A part waits longer than its models do, so that a hung model is named. TensorRT also builds in silence.
SILENCE_IN_TIMEOUTS = 3
STACKS_SECONDS = 1  # A hung part gets this long to print its stacks.
READ_BYTES = 1 << 16


class Child:
    """A part's process, whose output goes to the report.

    It leads a process group, so that a signal reaches its models too. Their output joins its own.
    """

    def __init__(self, kind: str, assignment: Assignment, report: Report, ahead: bool = False) -> None:
        """A child that runs `ahead` of its turn is kept off the GPU, whose memory the checks divide up."""
        self._report = report
        self._longest_silence = SILENCE_IN_TIMEOUTS * assignment.timeout
        self._prefix = f"  ({assignment.build.name}) " if ahead else "  "
        self.last_line = ""
        self._last_heard = time.monotonic()
        environment = child_environment()
        if ahead:
            environment |= {"CUDA_VISIBLE_DEVICES": "", "OMP_WAIT_POLICY": "PASSIVE"}
        self._process = subprocess.Popen(
            [sys.executable, "-m", f"{__package__}.part_process", kind],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            start_new_session=True,
        )
        assert self._process.stdin
        with self._process.stdin as pipe:
            pickle.dump(assignment, pipe)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def wait(self) -> int:
        """Returns the exit status. A child that has been silent for too long is killed."""
        self._last_heard = time.monotonic()
        while self._process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(min(HEARTBEAT_SECONDS, self._longest_silence))
                break
            silence = time.monotonic() - self._last_heard
            if silence >= self._longest_silence:
                self._report.write(f"  FAILED no output for {silence:.0f} s; a larger --timeout waits longer")
                self._process.send_signal(signal.SIGUSR1)
                time.sleep(STACKS_SECONDS)
                break
            if silence >= HEARTBEAT_SECONDS:
                self._report.write("         still working")
        self.kill()
        return self._process.wait()

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        self._process.wait()
        self._reader.join()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            unfinished = b""
            # Bytes are read as they come, because a progress bar ends no line and yet is not silence.
            while received := os.read(pipe.fileno(), READ_BYTES):
                *lines, unfinished = (unfinished + received).split(b"\n")
                self._last_heard = time.monotonic()
                for line in lines:
                    self._write(line)
        if unfinished:
            self._write(unfinished)

    def _write(self, line: bytes) -> None:
        # Of a line that a progress bar has redrawn, only the last state is kept.
        self.last_line = line.decode(errors="replace").rstrip().rpartition("\r")[2]
        self._report.write(self._prefix + self.last_line)
