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
SERVED_LEAD_SECONDS = 20.0  # This is the lead of a request for 10 s of speech.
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


class Turns:
    """Has callers take turns, however many requests each has waiting."""

    def __init__(self) -> None:
        # A caller who has been served, and has more waiting, counts as if it had arrived only then.
        self._not_due_before: dict[str, float] = {}

    def ordered(self, items: Iterable[T], job_and_due: Callable[[T], tuple[str, float]]) -> list[T]:
        """Puts each caller's first item before anyone's second. `items` are sorted by due time."""
        seen = Counter[str]()

        def rank(item: T) -> tuple[int, float]:
            job, due = job_and_due(item)
            seen[caller := caller_of(job)] += 1
            return seen[caller], max(due, self._not_due_before.get(caller, due))

        return sorted(items, key=rank)

    def note_served(self, job: str, waiting_jobs: Iterable[str]) -> None:
        waiting = set(map(caller_of, waiting_jobs))
        dues = self._not_due_before | {caller_of(job): time.monotonic() + SERVED_LEAD_SECONDS}
        self._not_due_before = {caller: due for caller, due in dues.items() if caller in waiting}
