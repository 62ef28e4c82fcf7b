"""Keeps each job's new codes until its caller collects them, one segment after another."""

import math
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ..errors import Cancelled
from ..hosting.interfaces import Reply
from ..hosting.priority import Priority
from ..inputs.params import MAX_INT32
from ..tensors import int32, strings
from .scheduler import Scheduler, SequenceGroup
from .sequences import Prompt, SequenceOutput


@dataclass(frozen=True)
class PendingRead:
    """Holds a call that waits for `wanted` codes of a job's current segment, or for its end."""

    reply: Reply
    wanted: int
    segments_ahead: int  # So many later segments may be decoded meanwhile.
    then_hold: bool  # If true, the job asks for no steps from this answer until its next call.
    priority: Priority


@dataclass
class Mailbox:
    """Holds one job's uncollected codes by segment, or its error."""

    group: SequenceGroup
    segment_count: int
    current_segment: int = 0
    outputs: defaultdict[int, list[SequenceOutput]] = field(default_factory=lambda: defaultdict(list))
    error: Exception | None = None
    waiting: PendingRead | None = None


class Mailboxes:
    """Stands between the callers' threads and the scheduler's thread."""

    def __init__(self, scheduler: Scheduler, on_count: Callable[[int], None], latent_width: int) -> None:
        """Starts with no jobs. `on_count` is told their number whenever it changes."""
        self._scheduler, self._on_count = scheduler, on_count
        self._no_latents = np.zeros((0, latent_width), np.float32)
        self._by_job: dict[str, Mailbox] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._by_job)

    def start(self, job: str, prompts: deque[Prompt], read: PendingRead) -> None:
        """Hands a new job's segments to the scheduler, and waits for its first codes."""
        group = SequenceGroup(job, prompts, partial(self._on_progress, job), partial(self._on_end, job))
        mailbox = Mailbox(group, len(prompts))
        with self._lock:
            self._by_job[job] = mailbox
            self._wait(mailbox, read)
            self._scheduler.submit(group)
            self._on_count(len(self._by_job))

    def collect(self, job: str, read: PendingRead) -> None:
        with self._lock:
            if job not in self._by_job:
                raise Cancelled("the job was dropped")
            self._wait(self._by_job[job], read)
            self._scheduler.wake()

    def drop(self, job: str) -> None:
        with self._lock:
            if mailbox := self._by_job.get(job):
                self._scheduler.drop(job)
                self._remove(mailbox)
                if mailbox.waiting:
                    mailbox.waiting.reply.fail(Cancelled("the job was dropped"))

    def _on_progress(self, job: str, segment: int, output: SequenceOutput) -> None:
        if len(output.codes) == 0 and not output.finish_reason:
            return
        with self._lock:
            if mailbox := self._by_job.get(job):
                mailbox.outputs[segment].append(output)
                self._answer_if_ready(mailbox)

    def _on_end(self, job: str, error: Exception | None) -> None:
        if error is None:
            return  # The mailbox stays until its last segment has been collected.
        with self._lock:
            if mailbox := self._by_job.get(job):
                mailbox.error = error
                self._answer_if_ready(mailbox)

    def _wait(self, mailbox: Mailbox, read: PendingRead) -> None:
        mailbox.waiting = read
        mailbox.group.last_segment = mailbox.current_segment + read.segments_ahead
        mailbox.group.segment, mailbox.group.priority = mailbox.current_segment, read.priority
        mailbox.group.is_held = False
        self._answer_if_ready(mailbox)

    def _answer_if_ready(self, mailbox: Mailbox) -> None:
        read = mailbox.waiting
        if read is None:
            return
        if mailbox.error:
            self._remove(mailbox)
            read.reply.fail(mailbox.error)
            return
        outputs = mailbox.outputs[mailbox.current_segment]
        finish_reason = outputs[-1].finish_reason if outputs else ""
        mailbox.group.codes_wanted = read.wanted - sum(len(output.codes) for output in outputs)
        if not finish_reason and mailbox.group.codes_wanted > 0:
            return

        del mailbox.outputs[mailbox.current_segment]
        mailbox.waiting = None
        mailbox.group.is_held = read.then_hold
        # Until the next call, nobody waits for what is decoded.
        mailbox.group.codes_wanted, mailbox.group.priority = MAX_INT32, read.priority._replace(due=math.inf)
        if finish_reason:
            mailbox.current_segment += 1
        if mailbox.current_segment == mailbox.segment_count:
            self._remove(mailbox)
        codes = np.concatenate([int32(), *(output.codes for output in outputs)])
        latents = np.concatenate([self._no_latents, *(output.latents for output in outputs)])
        read.reply.finish({"codes": codes, "latents": latents, "finish_reason": strings(finish_reason)})

    def _remove(self, mailbox: Mailbox) -> None:
        del self._by_job[mailbox.group.job]
        self._on_count(len(self._by_job))
