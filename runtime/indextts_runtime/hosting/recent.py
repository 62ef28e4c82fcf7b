"""Keeps what an inner model has lately used, within a bound, and forgets what then goes unused."""

import threading
import time
import weakref
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")
# An inner model is not told when a voice is deleted, so it keeps what it has computed from one only so long.
UNUSED_VOICE_SECONDS = 600
SWEEP_DELAY_SECONDS = 1  # Values that expire at about the same time then share one timer.


class Recent(Generic[T]):
    """Holds the values that were put or used within `seconds`. Their sizes add up to at most `most`.

    cachetools would expire a value only at the next call, and `make gpu-check` must run without it.
    """

    def __init__(self, most: int, seconds: float, size_of: Callable[[T], int] = lambda _: 1) -> None:
        self._room, self._seconds, self._size_of = most, seconds, size_of
        self._values: dict[Hashable, tuple[T, float]] = {}  # Each has its expiry. The oldest comes first.
        self._lock = threading.RLock()
        self._has_timer = False

    def get(self, key: Hashable) -> T | None:
        """Returns the value, if it is there, and keeps it for another `seconds`."""
        with self._lock:
            if (value := self.take(key)) is not None:
                self.put(key, value)
            return value

    def take(self, key: Hashable) -> T | None:
        with self._lock:
            if key not in self._values:
                return None
            value, _ = self._values.pop(key)
            self._room += self._size_of(value)
            return value

    def put(self, key: Hashable, value: T) -> None:
        with self._lock:
            self.take(key)
            self._values[key] = value, time.monotonic() + self._seconds
            self._room -= self._size_of(value)
            while self._room < 0:
                self.take(next(iter(self._values)))
            self._set_timer()

    def _sweep(self) -> None:
        with self._lock:
            for key in [key for key, (_, expiry) in self._values.items() if expiry <= time.monotonic()]:
                self.take(key)
            self._has_timer = False
            self._set_timer()

    def _set_timer(self) -> None:
        if self._values and not self._has_timer:
            _, expiry = next(iter(self._values.values()))
            # The values may be on a GPU, so the timer must not keep them once their owner has gone.
            timer = threading.Timer(
                expiry + SWEEP_DELAY_SECONDS - time.monotonic(), _call, [weakref.WeakMethod(self._sweep)]
            )
            timer.daemon = True
            timer.start()
            self._has_timer = True


def _call(reference: Callable[[], Callable[[], None] | None]) -> None:
    if method := reference():
        method()
