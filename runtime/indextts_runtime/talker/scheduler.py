"""In-flight batching: segments of all requests join and leave the decoder's batch between steps."""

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

# A call to the decoder has a fixed cost, so quick steps share one. A newcomer waits for it to end.
CALL_SECONDS = 0.02
MAX_STEPS_PER_CALL = 64


@dataclass(eq=False)
class SequenceGroup:
    """One request's segments. The callbacks run on the scheduler's thread, and `on_end` runs once."""

    id: str
    waiting: deque[Prompt]
    on_progress: Callable[[int, SequenceOutput], None]  # With the segment that it is of.
    on_end: Callable[[Exception | None], None]
    running: dict[int, int] = field(default_factory=dict)  # The segment of each sequence in the decoder.
    # Any thread may set these two, and then call `wake`.
    horizon: int = MAX_INT32  # The last segment that may start.
    held: bool = False  # No step is taken for its sake, though it shares those taken for others.

    @property
    def can_start(self) -> bool:
        return bool(self.waiting) and self.waiting[0].segment <= self.horizon


class Scheduler:
    def __init__(self, decoder: BatchDecoder) -> None:
        self._decoder = decoder
        self._jobs: list[SequenceGroup] = []  # Oldest first.
        self._owners: dict[int, SequenceGroup] = {}  # Of the sequences in the decoder.
        self._free_slots = 0  # Until the decoder says.
        self._steps = 1
        # Other threads touch only what follows.
        self._arrivals: deque[SequenceGroup] = deque()
        self._drops: deque[str] = deque()
        self._wake = threading.Event()
        self._stopping = False

    def submit(self, job: SequenceGroup) -> None:
        self._arrivals.append(job)
        self._wake.set()

    def drop(self, job_id: str) -> None:
        self._drops.append(job_id)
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
        for job in [*self._jobs, *self._arrivals]:
            job.on_end(Unavailable("the server is stopping"))

    def turn(self) -> bool:
        """Admits what fits and advances the batch once. Returns whether it advanced."""
        # Drops are read first, as a drop follows its job.
        dropped = {self._drops.popleft() for _ in range(len(self._drops))}
        self._jobs += [self._arrivals.popleft() for _ in range(len(self._arrivals))]
        for job in [job for job in self._jobs if job.id in dropped]:
            self._fail(job, Cancelled("the job was dropped"))
        while admitted := self._next_to_admit():
            self._start(admitted)
        wanted = bool(self._owners) and any(not j.held and (j.running or j.can_start) for j in self._jobs)
        if wanted:
            self._advance()
        return wanted

    def _next_to_admit(self) -> SequenceGroup | None:
        """The job with the least in the batch. The last free slot is kept for a job with nothing in it.

        While that job waits for several slots, for its beams, no narrower one slips past it.
        """
        job = min((job for job in self._jobs if job.can_start), key=lambda j: len(j.running), default=None)
        if job is None or not self._owners:
            return job
        return job if self._free_slots >= job.waiting[0].sampling.num_beams + bool(job.running) else None

    def _start(self, job: SequenceGroup) -> None:
        prompt, sequence = job.waiting.popleft(), secrets.randbits(63)
        job.running[sequence], self._owners[sequence] = prompt.segment, job
        try:
            self._deliver(self._decoder.prefill(sequence, prompt))
        except Exception as error:
            self._fail(job, error)

    def _advance(self) -> None:
        began = time.monotonic()
        try:
            report = self._decoder.decode(list(self._owners), self._steps)
        except Exception as error:
            for job in dict.fromkeys(self._owners.values()):
                self._fail(job, error)
            return
        steps = max((len(progress.codes) for progress in report.progress), default=0)
        affordable = int(CALL_SECONDS * steps / max(time.monotonic() - began, 1e-6))
        self._steps = max(1, min(affordable, MAX_STEPS_PER_CALL))
        self._deliver(report)

    def _deliver(self, report: DecoderOutput) -> None:
        self._free_slots = report.free_slots
        for progress in report.progress:
            job = self._owners[progress.sequence]
            job.on_progress(job.running[progress.sequence], progress)
            if progress.finish_reason:
                del job.running[progress.sequence], self._owners[progress.sequence]
                if not job.running and not job.waiting:
                    self._jobs.remove(job)
                    job.on_end(None)

    def _fail(self, job: SequenceGroup, error: Exception) -> None:
        self._jobs.remove(job)
        for sequence in job.running:
            del self._owners[sequence]
        try:
            self._free_slots = self._decoder.release(list(job.running)).free_slots
        except Unavailable:
            pass  # The server is stopping, and the cache goes with it.
        except Exception:
            logging.exception("the decoder did not release a failed job")
        job.on_end(error)
