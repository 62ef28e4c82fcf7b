"""Runs a stage's work for many requests: the most urgent first, a step at a time, in shared batches."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np

from .. import progress
from ..errors import Cancelled, Unavailable
from ..tensors import Tensors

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
    """A task is a piece of work in the queue, with the time when it is due by the monotonic clock."""

    job: str
    due: float
    work: W
    on_end: Callable[[Result | Exception], None]
    # Only a call from outside the server has this. The entry models drop their own jobs.
    is_abandoned: Callable[[], bool] | None = None

    @property
    def is_outside(self) -> bool:
        return self.is_abandoned is not None


class Batcher(Generic[W]):
    """Chooses a new batch after every step, so urgent work overtakes and dropped work stops at once."""

    def __init__(self, stage: Stage[W], on_batch: Callable[[int], None]) -> None:
        self._stage, self._on_batch = stage, on_batch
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
            self.turn()
            with self._changed:
                self._changed.wait_for(lambda: self._tasks or self._stopping)

    def turn(self) -> None:
        """Takes one step for the most urgent task, and for those that can share its batch.

        Calls from outside the server get every second step at most, while its own jobs wait.
        """
        for task in self._tasks.copy():
            if task.is_abandoned and task.is_abandoned():
                self._end(task, Cancelled("the caller has left"))
        waiting = sorted(self._tasks.copy(), key=lambda task: task.due)
        if self._outside_was_last:
            waiting = [task for task in waiting if not task.is_outside] or waiting
        self._outside_was_last = bool(waiting and waiting[0].is_outside)
        # A batch takes as long as its rows together, so an outside call does not share one with a job.
        waiting = [task for task in waiting if task.is_outside == self._outside_was_last]
        tasks = {task.work: task for task in waiting}
        if tasks:
            with progress.step():
                self._step([tasks[work] for work in self._stage.choose(list(tasks))])

    def _step(self, batch: list[Task[W]]) -> None:
        try:
            self._stage.step([task.work for task in batch])
        except Exception as error:
            if len(batch) == 1:
                self._end(batch[0], error)
                return
        else:
            self._on_batch(len(batch))
            for task in batch:
                if task.work.result is not None:
                    self._end(task, task.work.result)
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
        task.on_end(outcome)
