"""Slow work delays no quick work, and stops when nobody waits for it."""

import os
import queue
import re
import signal

import pytest

from indextts_runtime.errors import Cancelled, InvalidInput
from indextts_runtime.hosting.lanes import Call, Lanes

TOO_SLOW = InvalidInput("text", "is too slow")


def work(inputs):
    match inputs["kind"]:
        case "endless":
            re.match("(a+)+b", "a" * 99)
        case "refused":
            raise InvalidInput("text", "is wrong")
        case "broken":
            int("secret")
        case "fatal":
            os.kill(os.getpid(), signal.SIGKILL)
    return inputs


class Caller:
    def __init__(self, lanes, kind, size=1, job=""):
        self.job, self.has_left, self._outcome = job, False, queue.Queue()
        self.finish = self.fail = self._outcome.put
        lanes.submit(Call({"kind": kind}, self, size, lane=0))

    def is_cancelled(self):
        return self.has_left

    def is_waiting(self):
        return self._outcome.empty()

    def outcome(self):
        return self._outcome.get(timeout=30)


@pytest.fixture
def lanes(request):
    lanes = Lanes(work, getattr(request, "param", (0.02, 600)), TOO_SLOW)
    yield lanes
    lanes.close()


def test_quick_work_passes_endless_work_which_stops_when_its_caller_leaves(lanes):
    endless = [Caller(lanes, "endless", size=9, job=f"job {number}") for number in range(10)]
    assert Caller(lanes, "quick", size=99).outcome() == {"kind": "quick"}
    assert all(caller.is_waiting() for caller in endless)
    for caller in endless[1::2]:
        caller.has_left = True
    for caller in endless[::2]:
        lanes.drop(caller.job)
    assert all(isinstance(caller.outcome(), Cancelled) for caller in endless)


@pytest.mark.parametrize("lanes", [(0.01, 0.05)], indirect=True)
def test_work_that_outlasts_the_last_lane_is_refused(lanes):
    assert Caller(lanes, "endless").outcome() is TOO_SLOW


def test_a_failure_is_only_its_own_calls(lanes):
    refusal, fault, death = (Caller(lanes, kind).outcome() for kind in ("refused", "broken", "fatal"))
    assert (refusal.input_name, refusal.problem) == ("text", "is wrong")
    assert type(fault) is ChildProcessError and "secret" not in str(fault) and "status -9" in str(death)
    assert Caller(lanes, "quick").outcome() == {"kind": "quick"}
