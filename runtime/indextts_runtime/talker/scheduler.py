"""Does in-flight batching: the segments of all requests join and leave the decoder's batch between steps."""

import logging
import math
import secrets
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field

from ..errors import Cancelled, Unavailable
from ..hosting.priority import Priority, caller_of
from ..hosting.shared_number import SharedNumber
from ..hosting.spare_time import SpareTime
from ..inputs.params import MAX_INT32
from .sequences import BatchDecoder, DecoderOutput, Prompt, SequenceOutput

# A call to the decoder has a fixed cost, so steps share one. It ends early when `RECALL` says that a caller
# has news. Where that cannot be said, or other stages have listeners to serve, a call is short.
CALL_SECONDS, SHORT_CALL_SECONDS = 0.2, 0.02
RECALL = "recall"
MAX_STEPS_PER_CALL = 256
SLOTS_FOR_EACH_KEPT = 8  # Among listeners, one slot in so many is kept free for them.


@dataclass(eq=False)
class SequenceGroup:
    """A group holds the sequences of one request, one for each segment.

    The callbacks run on the scheduler's thread. `on_progress` is given a segment's index and its new codes,
    and `on_end` runs once. Any thread may set the fields from `last_segment` on, and then wake it.
    """

    job: str
    waiting: deque[Prompt]
    on_progress: Callable[[int, SequenceOutput], None]
    on_end: Callable[[Exception | None], None]
    running: dict[int, int] = field(default_factory=dict)  # It maps a sequence's id to its segment.
    last_segment: int = MAX_INT32  # No later segment than this may start.
    is_held: bool = False  # A held group asks for no step, though it shares those taken for others.
    # While its caller waits, these are the segment that it waits for, how many more codes, and how urgently.
    segment: int = 0
    codes_wanted: int = MAX_INT32
    priority: Priority = field(default_factory=lambda: Priority(math.inf))

    @property
    def can_start(self) -> bool:
        return bool(self.waiting) and self.waiting[0].segment <= self.last_segment

    @property
    def wants_step(self) -> bool:
        return not self.is_held and (bool(self.running) or self.can_start)


class Scheduler:
    """Decides when each sequence is prefilled, and runs the decode loop on a thread of its own."""

    def __init__(self, decoder: BatchDecoder, most_riders: int = MAX_INT32) -> None:
        """Among listeners, at most `most_riders` sequences that none waits for share their steps."""
        self._decoder, self._most_riders = decoder, most_riders
        self._spare = SpareTime()
        self._rest_seconds: float | None = None
        self._groups: list[SequenceGroup] = []  # The oldest comes first.
        self._running: dict[int, SequenceGroup] = {}  # It maps a sequence's id to its group.
        self._free_slots = 0  # Each answer of the decoder updates it.
        self._step_seconds = math.inf
        # Other threads touch only what follows.
        self._arrivals: deque[SequenceGroup] = deque()
        self._drops: deque[str] = deque()
        self._wake = threading.Event()
        self._recall = SharedNumber(RECALL)
        self._stopping = False

    def submit(self, group: SequenceGroup) -> None:
        self._arrivals.append(group)
        self.wake()

    def drop(self, job: str) -> None:
        self._drops.append(job)
        self.wake()

    def wake(self) -> None:
        self._recall.set(1)
        self._wake.set()

    def stop(self) -> None:
        self._stopping = True
        self.wake()

    def run(self) -> None:
        while not self._stopping:
            self._wake.clear()
            self._recall.set(0)
            if not self.turn() and not self._stopping:
                self._wake.wait(self._rest_seconds)
        for group in [*self._groups, *self._arrivals]:
            group.on_end(Unavailable("the server is stopping"))

    def turn(self) -> bool:
        """Prefills what fits, and calls the decoder once for the whole batch. Returns whether it decoded."""
        self._take_arrivals_and_drops()
        began = time.monotonic()
        urgent = [group for group in self._groups if group.wants_step and group.priority.is_urgent(began)]
        wanting = urgent or [group for group in self._groups if group.wants_step]
        self._rest_seconds = (self._spare.delay(False) or None) if wanting and not urgent else None
        if self._rest_seconds:
            return False
        while group := self._next_to_prefill(urgent):
            self._prefill(group)
        if not self._running or not any(group.wants_step for group in self._groups):
            return False
        self._decode(urgent)
        if not urgent:
            self._spare.note_use(began)
        return True

    def _take_arrivals_and_drops(self) -> None:
        # Drops are taken first, so that the group of each one has arrived by the time that it is looked for.
        dropped = {self._drops.popleft() for _ in range(len(self._drops))}
        self._groups += [self._arrivals.popleft() for _ in range(len(self._arrivals))]
        for group in self._groups.copy():
            if group.job in dropped:
                self._fail(group, Cancelled("the job was dropped"))

    def _next_to_prefill(self, urgent: list[SequenceGroup]) -> SequenceGroup | None:
        """Returns a listener's group, or else one of the caller with the fewest sequences, if its next fits.

        While that group waits for several slots, for its beams, no group that needs fewer slips past it.
        """
        candidates = [group for group in self._groups if group.can_start]
        if pressed := [
            each for each in urgent if each in candidates and each.waiting[0].segment == each.segment
        ]:
            group = min(pressed, key=lambda each: each.priority.due)
            return group if self._fits(group, kept_free=0) else None
        if not candidates:
            return None
        held = Counter(caller_of(group.job) for group in self._running.values())
        group = min(candidates, key=lambda each: (held[caller_of(each.job)], len(each.running)))
        # The last slot is kept for a request that has nothing in the batch, or in a large cache for a caller.
        spare_slots = (len(self._running) + self._free_slots) // SLOTS_FOR_EACH_KEPT
        kept_free = int(bool(group.running or (spare_slots and held[caller_of(group.job)])))
        if urgent or self._spare.pressure.was_on_lately:
            riders = sum(not each.priority.is_live for each in self._running.values())
            if riders >= self._most_riders + (not held[caller_of(group.job)]):
                return None
            if riders:
                kept_free += spare_slots
        return group if self._fits(group, kept_free) else None

    def _fits(self, group: SequenceGroup, kept_free: int) -> bool:
        return not self._running or self._free_slots >= group.waiting[0].sampling.num_beams + kept_free

    def _prefill(self, group: SequenceGroup) -> None:
        prompt = group.waiting.popleft()
        sequence = secrets.randbits(63)
        group.running[sequence] = prompt.segment
        self._running[sequence] = group
        try:
            self._deliver(self._decoder.prefill(sequence, prompt))
        except Exception as error:
            self._fail(group, error)

    def _decode(self, urgent: list[SequenceGroup]) -> None:
        """The call ends when a waiting listener has its codes, or sooner."""
        began = time.monotonic()
        is_short = not self._recall.is_shared or (not urgent and self._spare.pressure.is_on)
        affordable = int((SHORT_CALL_SECONDS if is_short else CALL_SECONDS) / self._step_seconds)
        wanted = [group.codes_wanted for group in urgent if group.segment in group.running.values()]
        steps = max(1, min(affordable, MAX_STEPS_PER_CALL, *wanted))
        try:
            output = self._decoder.decode(self._by_claim_to_memory(), steps)
        except Exception as error:
            for group in dict.fromkeys(self._running.values()):
                self._fail(group, error)
            return
        taken = max((len(progress.codes) for progress in output.progress), default=0)
        if not taken or 2 * taken >= min(affordable, 8):  # A call that ended early is mostly overhead.
            self._step_seconds = max(time.monotonic() - began, 1e-6) / taken if taken else math.inf
        self._deliver(output)

    def _by_claim_to_memory(self) -> list[int]:
        """Lists live streams first, and then each caller's oldest sequence before any caller's second.

        The order seldom changes, so the decoder seldom swaps.
        """
        counts: Counter[str] = Counter()
        claims = {}
        for sequence, group in self._running.items():
            counts[caller_of(group.job)] += 1
            is_ahead = group.running[sequence] > group.segment
            claims[sequence] = not group.priority.is_live, is_ahead, counts[caller_of(group.job)]
        return sorted(claims, key=claims.__getitem__)

    def _deliver(self, output: DecoderOutput) -> None:
        self._free_slots = output.free_slots
        for progress in output.progress:
            group = self._running[progress.sequence]
            group.on_progress(group.running[progress.sequence], progress)
            if progress.finish_reason:
                del group.running[progress.sequence]
                del self._running[progress.sequence]
                if not group.running and not group.waiting:
                    self._groups.remove(group)
                    group.on_end(None)

    def _fail(self, group: SequenceGroup, error: Exception) -> None:
        self._groups.remove(group)
        for sequence in group.running:
            del self._running[sequence]
        try:
            self._free_slots = self._decoder.release(list(group.running)).free_slots
        except Unavailable:
            pass  # The server is stopping, and the cache goes with it.
        except Exception:
            logging.exception("the decoder did not release a failed job")
        group.on_end(error)
