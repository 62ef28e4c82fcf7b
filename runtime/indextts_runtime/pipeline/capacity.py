"""Measures how fast this server makes live streams, and so how many it can carry."""

import math
import time
from collections import deque

MEMORY_SECONDS = 10  # The measure fades over so much time at work.
USED_SHARE = 0.8  # Listeners are admitted up to this share of the speed. The rest absorbs bad luck.
# The starting listeners' next chunks must fit together into this much of a usual first chunk.
STARTING_SECONDS = 0.16
KEPT_RENDERS = 16
LEAST_MEASURED_SECONDS = 0.3  # A shorter chunk, such as the warm-up's, is nearly all overhead.


class Capacity:
    """The speed is the speech that was made for pressing listeners, over the time in which any was pressing.

    So it holds whatever they had to share the machine with, and whatever they gained by sharing batches.
    """

    def __init__(self) -> None:
        self.pressing = 0
        self.speed = 0.0
        self._speech_seconds = self._busy_seconds = self._uncounted_seconds = 0.0
        self._updated = 0.0
        self._first_renders: deque[float] = deque(maxlen=KEPT_RENDERS)

    @property
    def streams(self) -> int:
        """A machine that is slower than real time, or has not been measured, serves one at a time."""
        return max(1, math.floor(USED_SHARE * self.speed))

    @property
    def starting_streams(self) -> int:
        # The quickest of the recent first chunks is one that waited for no other.
        return max(1, math.floor(STARTING_SECONDS / min(self._first_renders, default=math.inf)))

    def begin_chunk(self) -> None:
        self._count_time()
        self.pressing += 1

    def end_chunk(self, speech_seconds: float) -> None:
        self._count_time()
        self.pressing -= 1
        if speech_seconds >= LEAST_MEASURED_SECONDS or self.pressing:
            fade = math.exp(-self._uncounted_seconds / MEMORY_SECONDS)
            self._speech_seconds = fade * self._speech_seconds + speech_seconds
            self._busy_seconds = fade * self._busy_seconds + self._uncounted_seconds
            self.speed = self._speech_seconds / max(self._busy_seconds, 1e-6)
        self._uncounted_seconds = 0

    def note_first_render(self, seconds: float) -> None:
        self._first_renders.append(max(seconds, 1e-3))

    def _count_time(self) -> None:
        now = time.monotonic()
        if self.pressing:
            self._uncounted_seconds += now - self._updated
        self._updated = now
