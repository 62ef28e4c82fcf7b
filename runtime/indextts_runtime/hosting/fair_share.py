"""Shares an entry model's places among the gateway's keys. Requests that have no key count as one key's."""

import threading
from collections import Counter
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import count

# A key leaves one place free for every so many that it holds. Alone, it gets seven eighths.
HELD_FOR_EACH_FREE = 7


def has_its_share(key: str, held: int, free: int) -> bool:
    """Tells whether a key must leave the `free` places to keys that hold fewer."""
    return bool(key) and held >= HELD_FOR_EACH_FREE * free


class KeyTurns:
    """Gives the next place to the key that holds the fewest, and among equals to each in turn."""

    def __init__(self) -> None:
        self._last_turn: dict[str, int] = {}
        self._turns = count(1)

    def choose(self, waiting: Collection[str], held: Counter[str]) -> str:
        key = min(waiting, key=lambda each: (held[each], self._last_turn.get(each, 0)))
        self._last_turn = {each: turn for each, turn in self._last_turn.items() if each in waiting}
        self._last_turn[key] = next(self._turns)
        return key


class FairWorkers:
    """A pool of threads with a queue for each key."""

    def __init__(self, size: int, name: str) -> None:
        self._size = size
        self._threads = ThreadPoolExecutor(size, thread_name_prefix=name)
        self._queues: dict[str, dict[Future[None], Callable[[], None]]] = {}
        self._running = Counter[str]()
        self._limits: dict[str, int] = {}
        self._turns = KeyTurns()
        self._lock = threading.Lock()

    def submit(self, key: str, work: Callable[[], None], limit: int = 0) -> Future[None]:
        """Returns a future whose only use is to cancel the work while it waits.

        With a `limit`, the key has at most so many threads, even if others are free.
        """
        start: Future[None] = Future()
        start.add_done_callback(partial(self._forget, key))
        with self._lock:
            self._queues.setdefault(key, {})[start] = work
            self._limits[key] = limit or self._size
            self._start_next()
        return start

    def shutdown(self) -> None:
        with self._lock:
            self._queues.clear()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _start_next(self) -> None:
        while free := self._size - self._running.total():
            ready = [
                key
                for key in self._queues
                if self._running[key] < self._limits[key] and not has_its_share(key, self._running[key], free)
            ]
            if not ready:
                return
            key = self._turns.choose(ready, self._running)
            start = next(iter(self._queues[key]))
            work = self._take(key, start)
            if start.set_running_or_notify_cancel():
                self._running[key] += 1
                self._threads.submit(self._run, key, work)

    def _take(self, key: str, start: Future[None]) -> Callable[[], None]:
        work = self._queues[key].pop(start)
        if not self._queues[key]:
            del self._queues[key], self._limits[key]
        return work

    def _forget(self, key: str, cancelled: Future[None]) -> None:
        """Drops work at once, as it may hold a large clip."""
        with self._lock:
            if cancelled in self._queues.get(key, ()):
                self._take(key, cancelled)

    def _run(self, key: str, work: Callable[[], None]) -> None:
        try:
            work()
        finally:
            with self._lock:
                self._running -= Counter([key])
                self._start_next()
