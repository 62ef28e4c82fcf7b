"""Counts the time that a process spends inside its engines, apart from Triton's time and Python's."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import cast

from .interface import Buffer, CapturableEngine, Engine


@dataclass
class Clock:
    """Holds the running total, which all the engines of a process add to."""

    seconds: float = 0.0


class ClockedEngine:
    """Wraps an engine, and adds the time of each run to a clock.

    On a GPU a run returns before its work is done, so there this counts only the kernel launches.
    """

    def __init__(self, engine: Engine, clock: Clock) -> None:
        self._engine = engine
        self._clock = clock
        self.replays = engine.replays

    def with_state(self, state: Mapping[str, Buffer]) -> "ClockedEngine":
        return ClockedEngine(self._engine.with_state(state), self._clock)

    def run(
        self, inputs: Mapping[str, Buffer], replay: bool = False, release_memory: bool = False
    ) -> dict[str, Buffer]:
        return self._timed(lambda: self._engine.run(inputs, replay, release_memory))

    def bind(self, inputs: Mapping[str, Buffer]) -> Callable[[], dict[str, Buffer]]:
        launch = cast(CapturableEngine, self._engine).bind(inputs)
        return lambda: self._timed(launch)

    def _timed(self, run: Callable[[], dict[str, Buffer]]) -> dict[str, Buffer]:
        began = time.perf_counter()
        outputs = run()
        self._clock.seconds += time.perf_counter() - began
        return outputs
