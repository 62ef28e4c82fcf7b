"""Leaves the device to the listeners while they need it, and still keeps other work moving.

The stages are processes that share one device, and each sees only its own queue. So `tts_stream` tells them
all when a listener is waiting for any of them.
"""

import math
import time

from .shared_number import SharedNumber

# While listeners press, a stage rests this many times as long as it has just worked for others.
REST = 5
LONGEST_REST_SECONDS = 0.02  # A resting stage then looks whether the listeners still press.
LINGERING_SECONDS = 10  # For so long after the last listener, the next is expected.


class Pressure:
    """Holds the time until which listeners pressed."""

    def __init__(self) -> None:
        self._until = SharedNumber("pressure")

    def set(self, is_on: bool) -> None:
        self._until.set(math.inf if is_on else time.monotonic())

    @property
    def is_on(self) -> bool:
        return self._until.get() == math.inf

    @property
    def was_on_lately(self) -> bool:
        return bool(self._until.get()) and time.monotonic() - self._until.get() < LINGERING_SECONDS


class SpareTime:
    """Says when one stage may take a step of work that no listener is waiting for."""

    def __init__(self) -> None:
        self.pressure = Pressure()
        self._rests_until = 0.0

    def delay(self, has_urgent_work: bool) -> float:
        """Returns 0 if it may now, and otherwise the seconds after which to ask again."""
        if not (has_urgent_work or self.pressure.is_on):
            return 0
        return min(max(0, self._rests_until - time.monotonic()), LONGEST_REST_SECONDS)

    def note_use(self, began: float) -> None:
        now = time.monotonic()
        self._rests_until = now + REST * (now - began)
