import threading
import uuid
from collections import defaultdict, deque
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from .. import metrics
from ..errors import Cancelled, InvalidInput, Unavailable
from ..hosting.interfaces import Host, Reply
from ..inputs.params import MAX_INT32
from ..talker.remote_decoder import RemoteDecoder
from ..talker.scheduler import Scheduler, SequenceGroup
from ..talker.sequences import Prompt, SequenceOutput
from ..talker.wire import read_prompt
from ..tensors import Tensors, int32, read_flag, read_number, strings

CLOSE_SECONDS = 2
MAX_OUTSIDE_JOBS = 256


@dataclass
class Mailbox:
    """A job's codes, or its error, until the caller comes for them."""

    job: SequenceGroup
    segments: int
    segment: int = 0  # The one that is being collected.
    progress: defaultdict[int, list[SequenceOutput]] = field(default_factory=lambda: defaultdict(list))
    error: Exception | None = None
    caller: Reply | None = None
    wanted: int = 0
    then_hold: bool = False


class TalkerModel:
    """A call with a prompt starts a job. That call and each later one collects codes, segment by segment.

    This is not a decoupled model, because Triton 2.51 frees a decoupled BLS call's tensors without holding
    the interpreter's lock, which crashes the caller under load.
    """

    def __init__(self, host: Host) -> None:
        self._host, self._manifest = host, host.repository.manifest
        self._mailboxes: dict[str, Mailbox] = {}
        self._lock = threading.Lock()
        self._scheduler = Scheduler(RemoteDecoder(host))
        self._thread = threading.Thread(target=self._scheduler.run, name="scheduler", daemon=True)
        self._thread.start()
        host.record(metrics.QUEUE, 0)

    def accept(self, inputs: Tensors, reply: Reply) -> None:
        with self._lock:
            if not reply.job:
                self._accept_outsider(inputs, reply)
            elif read_flag(inputs, "drop", False):
                self._drop(reply.job)
                reply.finish({})
            else:
                self._collect(reply.job, inputs, reply)

    def _accept_outsider(self, inputs: Tensors, reply: Reply) -> None:
        """It may never come back, so its job must end with one answer."""
        if len(inputs.get("text_lengths", ())) != 1 or inputs.keys() & {"drop", "wanted", "hold"}:
            raise InvalidInput(
                "text_lengths must name one segment, with no drop, wanted or hold; or call tts"
            )
        if len(self._mailboxes) >= MAX_OUTSIDE_JOBS:
            raise Unavailable("the queue is full; try again shortly")
        self._collect(uuid.uuid4().hex, inputs, reply)

    def _collect(self, name: str, inputs: Tensors, reply: Reply) -> None:
        wanted = read_number(inputs, "wanted", MAX_INT32, 1, MAX_INT32)
        ahead = read_number(inputs, "ahead", 0, 0, MAX_INT32)
        if is_new := "text_lengths" in inputs:
            prompts = self._prompts(inputs)
            job = SequenceGroup(name, prompts, partial(self._on_progress, name), partial(self._on_end, name))
            self._mailboxes[name] = Mailbox(job, len(prompts))
            self._host.record(metrics.QUEUE, len(self._mailboxes))
        if not (mailbox := self._mailboxes.get(name)):
            raise Cancelled("the job was dropped")
        mailbox.caller, mailbox.wanted, mailbox.then_hold = reply, wanted, read_flag(inputs, "hold", False)
        mailbox.job.horizon, mailbox.job.held = mailbox.segment + ahead, False
        self._deliver(mailbox)
        if is_new:
            self._scheduler.submit(mailbox.job)
        self._scheduler.wake()

    def _drop(self, name: str) -> None:
        if mailbox := self._mailboxes.get(name):
            self._scheduler.drop(name)
            self._forget(mailbox)
            if mailbox.caller:
                mailbox.caller.fail(Cancelled("the job was dropped"))

    def _on_progress(self, name: str, segment: int, progress: SequenceOutput) -> None:
        with self._lock:
            if (mailbox := self._mailboxes.get(name)) and (len(progress.codes) or progress.finish_reason):
                mailbox.progress[segment].append(progress)
                self._deliver(mailbox)

    def _on_end(self, name: str, error: Exception | None) -> None:
        with self._lock:
            if error and (mailbox := self._mailboxes.get(name)):
                mailbox.error = error
                self._deliver(mailbox)

    def _deliver(self, mailbox: Mailbox) -> None:
        reply, parts = mailbox.caller, mailbox.progress[mailbox.segment]
        reason = parts[-1].finish_reason if parts else ""
        if reply and mailbox.error:
            self._forget(mailbox)
            reply.fail(mailbox.error)
        elif reply and (reason or sum(len(part.codes) for part in parts) >= mailbox.wanted):
            del mailbox.progress[mailbox.segment]
            mailbox.caller, mailbox.job.held = None, mailbox.then_hold
            mailbox.segment += bool(reason)
            if mailbox.segment == mailbox.segments:
                self._forget(mailbox)
            codes, latents = zip(*((part.codes, part.latents) for part in parts), strict=True)
            outputs = {"codes": np.concatenate(codes), "latents": np.concatenate(latents)}
            reply.finish(outputs | {"finish_reason": strings(reason)})

    def _forget(self, mailbox: Mailbox) -> None:
        del self._mailboxes[mailbox.job.id]
        self._host.record(metrics.QUEUE, len(self._mailboxes))

    def close(self) -> None:
        self._scheduler.stop()
        self._thread.join(CLOSE_SECONDS)

    def _prompts(self, inputs: Tensors) -> deque[Prompt]:
        ids, lengths = inputs.get("text_ids", int32()), inputs.get("text_lengths", int32())
        if not len(lengths) or lengths.sum() != len(ids):
            raise InvalidInput("text_lengths must add up to the length of text_ids")
        return deque(
            read_prompt(inputs | {"text_ids": part, "segment": int32(segment)}, self._manifest)
            for segment, part in enumerate(np.split(ids, np.cumsum(lengths)[:-1]))
        )
