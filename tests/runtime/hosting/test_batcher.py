"""The batcher serves the most urgent work first, and keeps one task's failure from the others."""

import time
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from indextts_runtime.errors import Cancelled
from indextts_runtime.gate import VARIABLE
from indextts_runtime.hosting.batch_selection import select_batch
from indextts_runtime.hosting.batcher import Batcher, Task
from indextts_runtime.hosting.priority import Priority
from indextts_runtime.hosting.spare_time import Pressure


@dataclass(eq=False)
class Countdown:
    name: str
    left: int
    result: str | None = None


class Counter:
    on_step = staticmethod(lambda: None)

    def __init__(self, rows):
        self.rows, self.log, self.ends = rows, [], {}
        self.batcher = Batcher(self, lambda size: None)

    def choose(self, waiting):
        return select_batch(waiting, lambda batch: True, self.rows)

    def step(self, batch):
        if any(work.left < 0 for work in batch):
            raise ValueError("bad work")
        self.log.append("".join(work.name for work in batch))
        self.on_step()
        for work in batch:
            work.left -= 1
            work.result = None if work.left else "done"

    def submit(self, name, steps, due, is_live=False, job=""):
        self.batcher.submit(
            Task(
                job or name,
                Priority(due, is_live),
                Countdown(name, steps),
                lambda end: self.ends.update({name: type(end)}),
            )
        )

    def turns(self, count):
        for _ in range(count):
            self.batcher.turn()


def test_urgent_work_overtakes_between_steps_and_dropped_work_stops():
    stage = Counter(rows=1)
    stage.submit("a", 3, due=30)
    stage.submit("b", 9, due=40)
    stage.turns(1)
    stage.submit("c", 2, due=1)
    stage.turns(5)
    stage.batcher.drop("b")
    stage.turns(3)
    assert "".join(stage.log) == "accaab" and stage.ends == {"c": str, "a": str, "b": Cancelled}


def test_one_bad_task_does_not_fail_its_batch():
    stage = Counter(rows=4)
    for due, (name, steps) in enumerate({"a": 2, "x": -1, "b": 2}.items()):
        stage.submit(name, steps, due)
    stage.turns(2)
    assert stage.log == ["a", "b", "ab"] and stage.ends == {"a": str, "x": ValueError, "b": str}


def test_outside_calls_get_every_second_step_and_end_when_their_caller_leaves():
    steps, ends, has_left = [], [], []
    batcher = Batcher(SimpleNamespace(choose=list, step=steps.append), lambda size: None)
    outside, own = Countdown("outside", 9), Countdown("own", 9)
    batcher.submit(Task("", Priority(0), outside, ends.append, lambda: bool(has_left)))
    batcher.submit(Task("job", Priority(60), own, ends.append))
    for _ in range(4):
        batcher.turn()
    has_left.append(True)
    batcher.turn()
    assert steps == [[outside], [own], [outside], [own], [own]] and list(map(type, ends)) == [Cancelled]


@pytest.fixture
def clock(monkeypatch):
    """Each step takes 10 ms of this clock, which otherwise stands still."""
    now = [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(Counter, "on_step", staticmethod(lambda: now.__setitem__(0, now[0] + 0.0101)))
    return now


def test_a_listener_goes_before_overdue_work_shares_no_batch_with_it_and_leaves_it_a_sixth(clock):
    stage = Counter(rows=4)
    stage.submit("w", 99, due=0)
    stage.turns(1)
    stage.submit("l", 99, due=1000.2, is_live=True)
    stage.submit("m", 99, due=1000.3, is_live=True)
    stage.submit("r", 99, due=1004, is_live=True)
    stage.turns(70)
    assert stage.log[1] == "lm" and set(stage.log) == {"w", "lm"} and 10 <= stage.log[1:].count("w") <= 12


def test_it_rests_while_a_listener_waits_in_another_process(clock, monkeypatch, tmp_path):
    monkeypatch.setenv(VARIABLE, str(tmp_path))
    stage, elsewhere = Counter(rows=1), Pressure()
    stage.submit("w", 99, due=0)
    stage.turns(2)
    elsewhere.set(True)
    assert stage.batcher.turn() > 0 and len(stage.log) == 2
    clock[0] += 0.06
    assert stage.batcher.turn() == 0 < stage.batcher.turn() and len(stage.log) == 3
    elsewhere.set(False)
    assert stage.batcher.turn() == 0 and len(stage.log) == 4


def test_callers_take_turns_however_many_requests_each_has():
    stage = Counter(rows=1)
    for due, name in enumerate("abcd"):
        stage.submit(name, 1, due, job=f"batch.{name}")
    stage.submit("s", 1, due=9)
    stage.turns(5)
    assert "".join(stage.log) == "asbcd"
