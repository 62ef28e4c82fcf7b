"""Counts the time that a process spends inside its engines, which tells it from Triton's and Python's."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from .interface import Buffer, Engine


@dataclass
class Clock:
    seconds: float = 0.0


class ClockedEngine:
    """On a GPU a run returns before its work is done, so there this counts only the launches."""

    def __init__(self, engine: Engine, clock: Clock) -> None:
        self._engine, self._clock, self.replays = engine, clock, engine.replays

    def with_state(self, state: Mapping[str, Buffer]) -> "ClockedEngine":
        return ClockedEngine(self._engine.with_state(state), self._clock)

    def run(
        self, inputs: Mapping[str, Buffer], replay: bool = False, release_memory: bool = False
    ) -> dict[str, Buffer]:
        began = time.perf_counter()
        outputs = self._engine.run(inputs, replay, release_memory)
        self._clock.seconds += time.perf_counter() - began
        return outputs
