"""Does in-flight batching: the segments of all requests join and leave the decoder's batch between steps."""

import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from ..errors import Cancelled, Unavailable
from ..inputs.params import MAX_INT32
from .sequences import BatchDecoder, DecoderOutput, Prompt, SequenceOutput

# A call to the decoder has a fixed cost, so quick steps share one. A new request waits for it to end.
CALL_SECONDS = 0.02
MAX_STEPS_PER_CALL = 64


@dataclass(eq=False)
class SequenceGroup:
    """A group holds the sequences of one request, one for each segment.

    The callbacks run on the scheduler's thread. `on_progress` is given a segment's index and its new codes,
    and `on_end` runs once. Any thread may set `last_segment` and `is_held`, and then call `Scheduler.wake`.
    """

    job: str
    waiting: deque[Prompt]
    on_progress: Callable[[int, SequenceOutput], None]
    on_end: Callable[[Exception | None], None]
    running: dict[int, int] = field(default_factory=dict)  # It maps a sequence's id to its segment.
    last_segment: int = MAX_INT32  # No later segment than this may start.
    is_held: bool = False  # A held group asks for no step, though it shares those taken for others.

    @property
    def can_start(self) -> bool:
        return bool(self.waiting) and self.waiting[0].segment <= self.last_segment

    @property
    def wants_step(self) -> bool:
        return not self.is_held and (bool(self.running) or self.can_start)


class Scheduler:
    """Decides when each sequence is prefilled, and runs the decode loop on a thread of its own."""

    def __init__(self, decoder: BatchDecoder) -> None:
        self._decoder = decoder
        self._groups: list[SequenceGroup] = []  # The oldest comes first.
        self._running: dict[int, SequenceGroup] = {}  # It maps a sequence's id to its group.
        self._free_slots = 0  # Each answer of the decoder updates it.
        self._steps_per_call = 1
        # Other threads touch only what follows.
        self._arrivals: deque[SequenceGroup] = deque()
        self._drops: deque[str] = deque()
        self._wake = threading.Event()
        self._stopping = False

    def submit(self, group: SequenceGroup) -> None:
        self._arrivals.append(group)
        self._wake.set()

    def drop(self, job: str) -> None:
        self._drops.append(job)
        self._wake.set()

    def wake(self) -> None:
        self._wake.set()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    def run(self) -> None:
        while not self._stopping:
            self._wake.clear()
            if not self.turn() and not self._stopping:
                self._wake.wait()
        for group in [*self._groups, *self._arrivals]:
            group.on_end(Unavailable("the server is stopping"))

    def turn(self) -> bool:
        """Prefills what fits, and calls the decoder once for the whole batch. Returns whether it decoded."""
        self._take_arrivals_and_drops()
        while group := self._next_to_prefill():
            self._prefill(group)
        if not self._running or not any(group.wants_step for group in self._groups):
            return False
        self._decode()
        return True

    def _take_arrivals_and_drops(self) -> None:
        # Drops are taken first, so that the group of each one has arrived by the time that it is looked for.
        dropped = {self._drops.popleft() for _ in range(len(self._drops))}
        self._groups += [self._arrivals.popleft() for _ in range(len(self._arrivals))]
        for group in self._groups.copy():
            if group.job in dropped:
                self._fail(group, Cancelled("the job was dropped"))

    def _next_to_prefill(self) -> SequenceGroup | None:
        """Returns the group with the fewest sequences in the batch, if its next one fits.

        While that group waits for several slots, for its beams, no group that needs fewer slips past it.
        """
        candidates = [group for group in self._groups if group.can_start]
        if not candidates:
            return None
        group = min(candidates, key=lambda each: len(each.running))
        if not self._running:
            return group
        slots_needed = group.waiting[0].sampling.num_beams
        if group.running:
            slots_needed += 1  # The last free slot is kept for a group that has nothing in the batch.
        return group if self._free_slots >= slots_needed else None

    def _prefill(self, group: SequenceGroup) -> None:
        prompt = group.waiting.popleft()
        sequence = secrets.randbits(63)
        group.running[sequence] = prompt.segment
        self._running[sequence] = group
        try:
            self._deliver(self._decoder.prefill(sequence, prompt))
        except Exception as error:
            self._fail(group, error)

    def _decode(self) -> None:
        began = time.monotonic()
        try:
            output = self._decoder.decode(list(self._running), self._steps_per_call)
        except Exception as error:
            for group in dict.fromkeys(self._running.values()):
                self._fail(group, error)
            return
        steps = max((len(progress.codes) for progress in output.progress), default=0)
        affordable = int(CALL_SECONDS * steps / max(time.monotonic() - began, 1e-6))
        self._steps_per_call = max(1, min(affordable, MAX_STEPS_PER_CALL))
        self._deliver(output)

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
