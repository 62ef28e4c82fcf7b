"""Keeps what the flow model computes from the solver's time alone, as all requests step at the same times."""

from collections.abc import Callable
from functools import lru_cache

from ..engines.interface import Buffer, Engine
from ..tensors import float32

KEPT_TIMES = 64  # Each takes 150 kB at full size.


def kept_modulations(flow_time: Engine) -> Callable[[float], Buffer]:
    """Returns a function that gives the modulation for one time, with a batch axis."""
    return lru_cache(KEPT_TIMES)(lambda time: flow_time.run({"time": float32(time)})["modulation"])
