"""The batcher serves the most urgent work first, and keeps one task's failure from the others."""

from dataclasses import dataclass
from types import SimpleNamespace

from indextts_runtime.errors import Cancelled
from indextts_runtime.hosting.batch_selection import select_batch
from indextts_runtime.hosting.batcher import Batcher, Task


@dataclass(eq=False)
class Countdown:
    name: str
    left: int
    result: str | None = None


class Counter:
    def __init__(self, rows):
        self.rows, self.log, self.ends = rows, [], {}
        self.batcher = Batcher(self, lambda size: None)

    def choose(self, waiting):
        return select_batch(waiting, lambda batch: True, self.rows)

    def step(self, batch):
        if any(work.left < 0 for work in batch):
            raise ValueError("bad work")
        self.log.append("".join(work.name for work in batch))
        for work in batch:
            work.left -= 1
            work.result = None if work.left else "done"

    def submit(self, name, steps, due):
        self.batcher.submit(
            Task(name, due, Countdown(name, steps), lambda end: self.ends.update({name: type(end)}))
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
    batcher.submit(Task("", 0, outside, ends.append, lambda: bool(has_left)))
    batcher.submit(Task("job", 60, own, ends.append))
    for _ in range(4):
        batcher.turn()
    has_left.append(True)
    batcher.turn()
    assert steps == [[outside], [own], [outside], [own], [own]] and list(map(type, ends)) == [Cancelled]
