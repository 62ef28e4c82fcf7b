"""Keeps slow work from delaying quick work, without knowing beforehand which is which.

Each lane is a process, and gives a piece of work only so much of a processor's time. Work that needs more
starts again in the next lane. So work waits only for work that is about as quick.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

from .. import progress
from ..errors import Cancelled, Unavailable
from ..tensors import Tensors
from .interfaces import Reply
from .worker_process import POLL_SECONDS, Work, WorkerProcess


@dataclass(eq=False)
class Call:
    """A call that is waiting or running in the lane of that number."""

    inputs: Tensors
    reply: Reply
    size: int
    lane: int
    is_running: bool = False
    is_dropped: bool = False

    def is_abandoned(self) -> bool:
        return self.is_dropped or self.reply.is_cancelled()


class Lanes:
    """Has a lane for each of `seconds`. Work that is too slow for the last fails with `too_slow`."""

    def __init__(self, work: Work, seconds: Sequence[float], too_slow: Exception) -> None:
        self._seconds, self._too_slow = seconds, too_slow
        self._workers = [WorkerProcess(work) for _ in seconds]
        self._calls: list[Call] = []
        self._changed = threading.Condition()
        self._closed = threading.Event()
        for lane in range(len(seconds)):
            threading.Thread(target=self._run_lane, args=(lane,), name=f"lane-{lane}", daemon=True).start()
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def submit(self, call: Call) -> None:
        with self._changed:
            self._calls.append(call)
            self._changed.notify_all()

    def drop(self, job: str) -> None:
        for call in self._calls.copy():
            call.is_dropped = call.is_dropped or call.reply.job == job

    def close(self) -> None:
        self._closed.set()
        for call in self._calls.copy():
            self._end(call, Unavailable("the server is stopping"))
        for worker in self._workers:
            worker.close()

    def _run_lane(self, lane: int) -> None:
        # The smallest and the oldest take turns, or a steady flow of small calls would starve all others.
        for takes_oldest in cycle([False, True]):
            call = self._take(lane, takes_oldest)
            try:
                with progress.step():
                    outputs = self._workers[lane].run(call.inputs, self._seconds[lane], call.is_abandoned)
            except Exception as error:
                self._end(call, error)
                continue
            if outputs is not None:
                self._end(call, outputs)
            elif call.is_abandoned():
                self._end(call, Cancelled("the caller has left"))
            elif lane == len(self._seconds) - 1:
                self._end(call, self._too_slow)
            else:
                with self._changed:
                    call.lane, call.is_running = lane + 1, False
                    self._changed.notify_all()

    def _take(self, lane: int, takes_oldest: bool) -> Call:
        with self._changed:
            waiting = self._changed.wait_for(lambda: [call for call in self._calls if call.lane == lane])
            call = waiting[0] if takes_oldest else min(waiting, key=lambda call: call.size)
            call.is_running = True
            return call

    def _watch(self) -> None:
        """Ends the waiting calls that have lost their callers, so that they hold no place."""
        while not self._closed.wait(2 * POLL_SECONDS):
            for call in self._calls.copy():
                if not call.is_running and call.is_abandoned():
                    self._end(call, Cancelled("the caller has left"))

    def _end(self, call: Call, outcome: Tensors | Exception) -> None:
        with self._changed:
            if call not in self._calls:
                return
            self._calls.remove(call)
            call.is_dropped = True
        if isinstance(outcome, Exception):
            call.reply.fail(outcome)
        else:
            call.reply.finish(outcome)
