"""Runs a stage's work for many requests: the most urgent first, a step at a time, in shared batches."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from .. import progress
from ..errors import Cancelled, Unavailable
from ..tensors import Tensors
from .priority import Priority, Turns
from .spare_time import SpareTime

SHARING_SECONDS = 0.25  # Urgent tasks that are due within so much of each other may always share a batch.
QUEUED_ROWS, QUEUED_ROWS_AMONG_LISTENERS = 64, 6  # A row of a flow step takes an H100 about 1.5 ms.
Result = np.ndarray | Tensors


class Work(Protocol):
    """A piece of work is what a stage makes of one call. Its result is None until it is done."""

    @property
    def result(self) -> Result | None: ...


W = TypeVar("W", bound=Work)


class Stage(Protocol[W]):
    """A stage computes its results in short steps, for several pieces of work at once."""

    def choose(self, waiting: list[W]) -> list[W]:
        """Returns the next batch. `waiting` has the most urgent first."""

    def step(self, batch: list[W]) -> None:
        """Brings each piece of work nearer its result. If it raises, none has changed."""


@dataclass(eq=False)
class Task(Generic[W]):
    """A task is a piece of work in the queue, with its priority."""

    job: str
    priority: Priority
    work: W
    on_end: Callable[[Result | Exception], None]
    # Only a call from outside the server has this. The entry models drop their own jobs.
    is_abandoned: Callable[[], bool] | None = None

    @property
    def is_outside(self) -> bool:
        return self.is_abandoned is not None


class Batcher(Generic[W]):
    """Chooses a new batch after every step, so urgent work overtakes and dropped work stops at once."""

    def __init__(
        self, stage: Stage[W], on_batch: Callable[[int], None], settle: Callable[[W], None] | None = None
    ) -> None:
        """`on_batch` is told each new batch's size. `settle` waits for a step that is under way."""
        self._stage, self._on_batch, self._settle = stage, on_batch, settle
        self._spare = SpareTime()
        self._turns = Turns()
        self._queued_rows = 0
        self._last_batch: list[Task[W]] = []
        self._tasks: list[Task[W]] = []
        self._changed = threading.Condition()
        self._stopping = False
        self._outside_was_last = False

    def __len__(self) -> int:
        return len(self._tasks)

    def submit(self, task: Task[W]) -> None:
        with self._changed:
            self._tasks.append(task)
            self._changed.notify()

    def drop(self, job: str) -> None:
        for task in self._tasks.copy():
            if task.job == job:
                self._end(task, Cancelled("the job was dropped"))

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify()
        for task in self._tasks.copy():
            self._end(task, Unavailable("the server is stopping"))

    def run(self) -> None:
        while not self._stopping:
            if rest_seconds := self.turn():
                with self._changed:
                    self._changed.wait_for(lambda: self._has_urgent_task() or self._stopping, rest_seconds)
            with self._changed:
                self._changed.wait_for(lambda: self._tasks or self._stopping)

    def turn(self) -> float:
        """Takes one step for the most urgent task, and for those that can share its batch.

        If it must leave the device to another stage's listeners, it returns the seconds to rest instead.
        """
        for task in self._tasks.copy():
            if task.is_abandoned and task.is_abandoned():
                self._end(task, Cancelled("the caller has left"))
        now, waiting = time.monotonic(), sorted(self._tasks.copy(), key=lambda task: task.priority.due)
        urgent = [task for task in waiting if task.priority.is_urgent(now)]
        others = [task for task in waiting if not task.priority.is_urgent(now)]
        rest_seconds = self._spare.delay(bool(urgent))
        if others and not rest_seconds:
            self._take_spare_step(others)
            self._spare.note_use(now)
        elif urgent:
            # A batch takes as long as its rows together, so the first shares one only with those as pressed.
            first_due = urgent[0].priority.due
            last_due = first_due + max(SHARING_SECONDS, first_due - now)
            self._take_step([task for task in urgent if task.priority.due <= last_due])
        else:
            return rest_seconds
        return 0

    def _has_urgent_task(self) -> bool:
        return any(task.priority.is_urgent(time.monotonic()) for task in self._tasks)

    def _take_spare_step(self, waiting: list[Task[W]]) -> None:
        """Calls from outside get every second step at most, and share no batch with the server's jobs."""
        if self._outside_was_last:
            waiting = [task for task in waiting if not task.is_outside] or waiting
        self._outside_was_last = waiting[0].is_outside
        waiting = [task for task in waiting if task.is_outside == self._outside_was_last]
        self._take_step(
            self._turns.ordered(waiting, lambda task: (task.job, task.priority.due)), is_spare=True
        )

    def _take_step(self, waiting: list[Task[W]], is_spare: bool = False) -> None:
        tasks = {task.work: task for task in waiting}
        with progress.step():
            batch = [tasks[work] for work in self._stage.choose(list(tasks))]
            self._step(batch, settles=is_spare and self._has_queued_enough(len(batch)))

    def _has_queued_enough(self, rows: int) -> bool:
        """A listener's step waits behind all that is queued on the device, but each wait for it idles it."""
        pressure = self._spare.pressure
        most = 1 if pressure.is_on else QUEUED_ROWS_AMONG_LISTENERS if pressure.was_on_lately else QUEUED_ROWS
        self._queued_rows += rows
        if self._queued_rows >= most:
            self._queued_rows = 0
        return not self._queued_rows

    def _step(self, batch: list[Task[W]], settles: bool = False) -> None:
        try:
            self._stage.step([task.work for task in batch])
            if settles and self._settle:
                self._settle(batch[0].work)
        except Exception as error:
            if len(batch) == 1:
                self._end(batch[0], error)
                return
        else:
            for task in batch:
                if task.work.result is not None:
                    self._end(task, task.work.result)
            if batch != self._last_batch:  # A report is a message to Triton, which costs as much as a step.
                self._on_batch(len(batch))
            self._last_batch = batch if batch[0].work.result is None else []
            return
        # Each task is tried again alone, so that only the one at fault fails. This is outside the handler,
        # because the error's traceback holds the failed batch's buffers, and memory may be just what ran out.
        for task in batch:
            self._step([task])

    def _end(self, task: Task[W], outcome: Result | Exception) -> None:
        with self._changed:
            if task not in self._tasks:
                return
            self._tasks.remove(task)
            self._turns.note_served(task.job, (each.job for each in self._tasks))
        task.on_end(outcome)
