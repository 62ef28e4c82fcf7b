"""Says how urgent a piece of work is, for the talker, S2Mel, BigVGAN and the aligner.

Each call has a lead, which is the time until its caller will need the result. Work for a listener who could
run dry goes first, the earliest due before the rest. All other work shares what is left.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple, Self, TypeVar

from ..tensors import Tensors, read_flag, read_number

T = TypeVar("T")
# A request to `tts` starts with this lead, because it has no listener who waits between two words.
UNSTREAMED_LEAD_SECONDS = 10.0
# No lead is longer than this, so that any work becomes the most urgent in the end.
MAX_LEAD_SECONDS = 60.0
# Work for a listener is urgent once it is due within this time.
URGENT_SECONDS = 5.0


class Priority(NamedTuple):
    """`due` is by the monotonic clock. `is_live` says that a listener is waiting for the work."""

    due: float
    is_live: bool = False

    @classmethod
    def read(cls, inputs: Tensors, job: str) -> Self:
        """Only the server's own jobs can have a listener."""
        lead = read_number(inputs, "lead_seconds", UNSTREAMED_LEAD_SECONDS, 0, MAX_LEAD_SECONDS)
        return cls(time.monotonic() + lead, bool(job) and read_flag(inputs, "live", False))

    def is_urgent(self, now: float) -> bool:
        return self.is_live and self.due - now < URGENT_SECONDS


def job_name(caller: str, request: str) -> str:
    return f"{caller}.{request}"


def caller_of(job: str) -> str:
    return job.partition(".")[0]


def in_turns(items: Iterable[T], job_of: Callable[[T], str]) -> list[T]:
    """Puts each caller's first item before anyone's second, and otherwise keeps the order."""
    seen = Counter[str]()

    def rank(item: T) -> int:
        seen[caller := caller_of(job_of(item))] += 1
        return seen[caller]

    return sorted(items, key=rank)
