"""Has listeners arrive at random, at one mean rate, and plays what each gets against the clock."""

import asyncio
import math
import random
import time
from contextlib import aclosing, suppress
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from indextts_client import ServerError, TimedOut, Unavailable

from .listeners import Listener

BUFFER_SECONDS = 0.05


@dataclass
class Playback:
    """One listener's player. It starts `buffer` seconds after the first audio, and stops when it has none."""

    arrived: float
    buffer: float
    began: float | None = None
    ends: float = 0
    audio_seconds: float = 0
    longest_stall: float = 0
    was_cut_off: bool = False

    def add(self, seconds: float, now: float) -> None:
        if self.began is None:
            self.began, self.ends = now, now + self.buffer
        self.longest_stall = max(self.longest_stall, now - self.ends)
        self.ends = max(self.ends, now) + seconds
        self.audio_seconds += seconds


@dataclass(frozen=True)
class Round:
    """What the listeners of one rate heard. One that was refused, or that gave up waiting, is `unserved`."""

    rate: float
    listeners: list[Playback]

    @property
    def begun(self) -> int:
        return sum(each.began is not None for each in self.listeners)

    @property
    def unserved(self) -> int:
        return len(self.listeners) - self.begun

    @property
    def ran_dry(self) -> int:
        return sum(each.longest_stall > 0 or each.was_cut_off for each in self.listeners)

    @property
    def longest_stall(self) -> float:
        return max((each.longest_stall for each in self.listeners), default=0)

    @property
    def audio_seconds(self) -> float:
        return sum(each.audio_seconds for each in self.listeners)

    @property
    def most_at_once(self) -> int:
        """So many listeners were playing at the same moment."""
        changes = [
            edge for each in self.listeners if each.began for edge in [(each.began, 1), (each.ends, -1)]
        ]
        return max(accumulate(change for _, change in sorted(changes)), default=0)

    def first_audio(self, percentile: float) -> float:
        waits = [each.began - each.arrived for each in self.listeners if each.began]
        return float(np.percentile(waits, percentile)) if waits else math.inf


async def run_round(
    listen: Listener,
    rate: float,
    seconds: float,
    patience: float,
    buffer: float = BUFFER_SECONDS,
    seed: int = 0,
) -> Round:
    """A listener gives up after `patience` seconds without its first audio, or in one stall."""
    # Given their number, Poisson arrivals are uniform. Fixing it makes a short round have its stated rate.
    choose, start = random.Random(seed), time.monotonic()
    moments = sorted(choose.uniform(0, seconds) for _ in range(max(1, round(rate * seconds))))
    listeners = [Playback(start + moment - moments[0], buffer) for moment in moments]
    playing = []
    try:
        for playback in listeners:
            await asyncio.sleep(playback.arrived - time.monotonic())
            playing.append(asyncio.create_task(play(listen, playback, patience)))
        await asyncio.gather(*playing)
    finally:
        for task in playing:
            task.cancel()
    return Round(rate, listeners)


async def play(listen: Listener, playback: Playback, patience: float) -> None:
    with suppress(Unavailable, ServerError, TimedOut, TimeoutError):
        async with asyncio.timeout(patience) as limit, aclosing(listen()) as pieces:
            async for seconds in pieces:
                if seconds:
                    playback.add(seconds, time.monotonic())
                    limit.reschedule(playback.ends + patience)  # The loop's clock is the monotonic one.
        return
    if playback.began:
        playback.was_cut_off = True
        playback.longest_stall = max(playback.longest_stall, time.monotonic() - playback.ends)
