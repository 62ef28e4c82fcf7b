"""Keys share an entry model's threads and its queue."""

import threading
from queue import SimpleQueue

from indextts_runtime.hosting.fair_share import FairWorkers, has_its_share


class Pool:
    """Each piece of work says that it has started, and then runs until it is let go."""

    def __init__(self, size):
        self.workers, self._started, self._ends = FairWorkers(size, "test"), SimpleQueue(), {}

    def submit(self, name, limit=0):
        end = self._ends[name] = threading.Event()
        return self.workers.submit(name[:-3], lambda: (self._started.put(name), end.wait(30)), limit)

    def started(self, count=1):
        return sorted(self._started.get(timeout=10) for _ in range(count))

    def end(self, name):
        self._ends[name].set()

    def close(self):
        self.workers.shutdown()
        for end in self._ends.values():
            end.set()


def test_a_keys_two_hundred_requests_leave_threads_for_another_key():
    pool = Pool(128)
    starts = [pool.submit(f"a{number:03}") for number in range(200)]
    assert sum(start.running() for start in starts) == len(pool.started(112)) == 112
    assert pool.submit("b000").running() and pool.started() == ["b000"]
    pool.close()


def test_keys_take_turns_and_cancelled_work_never_starts():
    pool = Pool(1)
    starts = {name: pool.submit(name) for name in ["a000", "a001", "a002", "a003", "b000", "b001"]}
    assert starts["a002"].cancel() and not starts["a000"].cancel()
    order = []
    for _ in range(5):
        order += pool.started()
        pool.end(order[-1])
    assert order == ["a000", "b000", "a001", "b001", "a003"]
    pool.close()


def test_requests_without_a_key_take_every_thread_in_order_and_a_limit_holds():
    pool = Pool(16)
    assert [pool.submit(f"a{number:03}", limit=2).running() for number in range(3)] == [True, True, False]
    assert [pool.submit(f"{number:03}").running() for number in range(15)] == [True] * 14 + [False]
    pool.close()


def test_no_key_fills_the_queue_and_two_hundred_requests_fit():
    held = next(count for count in range(257) if has_its_share("a", count, 256 - count))
    assert held == 224 and not has_its_share("b", 0, 1) and not has_its_share("", 255, 1)
