"""A stuck process is told from a slow one. The processes are real, and the watch's clock runs fast."""

import subprocess
import sys
import time
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import pytest

from indextts_runtime import progress
from indextts_runtime.server import stalls
from testkit.servers import wait_for

LIMIT = 4
PROGRAM = """
import sys, time
from indextts_runtime import progress
progress.REPORT_SECONDS = 0.002
progress.start_reporting(sys.argv[1])
while True:
    exec(sys.argv[2])
"""


@contextmanager
def watched(folder, monkeypatch, work, is_busy=False):
    """Yields the process, and a function that lets seconds pass and returns the first fault."""
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(stalls, "time", SimpleNamespace(monotonic=lambda: clock.now))
    with subprocess.Popen([sys.executable, "-c", PROGRAM, folder, work]) as child:
        process = psutil.Process(child.pid)
        wait_for(lambda: (report := progress.read_report(folder, child.pid)) and report.heartbeat > 5)
        watch = stalls.StallWatch({process: "s2mel"}, folder, LIMIT, lambda: is_busy)

        def fault_within(seconds, each_second, at_a_time=1):
            for _ in range(0, seconds, at_a_time):
                each_second()
                clock.now += at_a_time
                if fault := watch.fault():
                    return fault
            return None

        try:
            yield process, fault_within
        finally:
            child.kill()


def a_new(folder, process, field):
    """Returns a function that waits until this field of the process's report changes."""

    def wait():
        before = getattr(progress.read_report(folder, process.pid), field)
        wait_for(lambda: getattr(progress.read_report(folder, process.pid), field) != before)

    return wait


def test_a_step_that_waits_for_ever_is_a_fault(tmp_path, monkeypatch):
    with watched(tmp_path, monkeypatch, "with progress.step(): time.sleep(999)") as (process, fault_within):
        assert not fault_within(LIMIT, a_new(tmp_path, process, "heartbeat"))
        assert fault_within(2, time.time) == "model 's2mel' has made no progress for 5 s"


def test_a_step_that_computes_is_given_far_longer(tmp_path, monkeypatch):
    with watched(tmp_path, monkeypatch, "with progress.step():\n while True: pass") as (
        process,
        fault_within,
    ):

        def compute():
            before = process.cpu_times().user
            wait_for(lambda: process.cpu_times().user > before + 0.08)

        assert not fault_within(3 * LIMIT, compute)
        monkeypatch.setattr(stalls, "COMPUTING_FACTOR", 3)
        assert fault_within(2, compute)


def test_an_idle_process_is_a_fault_only_once_it_is_frozen(tmp_path, monkeypatch):
    with watched(tmp_path, monkeypatch, "time.sleep(999)") as (process, fault_within):
        assert not fault_within(3 * LIMIT, a_new(tmp_path, process, "heartbeat"))
        process.suspend()
        wait_for(lambda: process.status() == psutil.STATUS_STOPPED)
        monkeypatch.setattr(stalls, "LONGEST_GAP_SECONDS", 2)
        assert not fault_within(3600, time.time, at_a_time=3600)  # The whole machine was paused.
        assert "no progress" in fault_within(LIMIT + 2, time.time)


@pytest.mark.parametrize(("is_work", "field"), [(True, "last_work"), (False, "heartbeat")])
def test_waiting_requests_are_a_fault_unless_some_work_is_done(tmp_path, monkeypatch, is_work, field):
    work = f"with progress.step({is_work}): pass\ntime.sleep(0.01)"
    with watched(tmp_path, monkeypatch, work, is_busy=True) as (process, fault_within):
        fault = fault_within(10 * LIMIT, a_new(tmp_path, process, field))
    assert fault == (None if is_work else "tritonserver has served no request for 5 s")
