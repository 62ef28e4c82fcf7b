"""Follows one request while it runs: its calls to the inner models, its timings, and its cancellation."""

import hashlib
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np

from ..audio.features import SAMPLE_RATE
from ..errors import Cancelled, RequestError, TimedOut
from ..hosting.interfaces import Host, Reply
from ..hosting.priority import MAX_LEAD_SECONDS, UNSTREAMED_LEAD_SECONDS, job_name
from ..tensors import Tensors, float32
from ..tracing import RequestTrace
from .listener import Listener

# Each inner model's time is reported under the name of its stage.
STAGES = {
    "text_frontend": "text",
    "voice_encoder": "voice",
    "emotion_text": "emotion",
    "talker": "talker",
    "s2mel": "s2mel",
    "bigvgan": "vocoder",
    "aligner": "aligner",
}
QUEUED_MODELS = ("text_frontend", "s2mel", "bigvgan", "aligner")
# A chunk is due when its listener has played this share of what they have, so that a delay is not yet heard.
DUE_SHARE = 0.5
FIRST_CHUNK_LEAD_SECONDS = 0.1  # A listener who has not begun comes after one who is about to run dry.
WAITED_LEAD_SECONDS = 1  # After a wait the first chunk is longer, and up to this much less urgent.


class RequestContext:
    """Holds the state of a running request, which its worker thread and the watchdog thread share.

    The inner models know the request by its `job`, an id that goes with every call.
    """

    def __init__(
        self,
        host: Host,
        reply: Reply,
        listener: Listener | None,
        timeout_seconds: float,
        trace: RequestTrace,
        caller: str = "",
        key: str = "",
    ) -> None:
        """Only a live stream has a `listener`. A request that names no `caller` is its own.

        In the inner models, all the callers of one `key` take one caller's turns.
        """
        request, caller = uuid.uuid4().hex, key or caller
        self.job = job_name(hashlib.sha256(caller.encode()).hexdigest()[:16] if caller else request, request)
        self.key = key
        self.reply = reply
        self.listener = listener
        self.trace = trace
        self.arrived = time.monotonic()
        self.stage_seconds: defaultdict[str, float] = defaultdict(float)
        self.samples_made = 0
        self.clip_bytes = 0
        self.stop_reason: RequestError | None = None
        self.talker_jobs: set[str] = set()  # The talker holds sequences between calls too. A retake is a job.
        self._host = host
        self._timeout_seconds = timeout_seconds
        self._waiting_on: threading.Condition | None = None
        self._models_in_call: list[str] = []  # The aligner and a scene's turns are called from other threads.

    def call(self, model: str, inputs: Tensors, job: str = "") -> Tensors:
        """Calls an inner model, unless the request has been stopped."""
        self._models_in_call.append(model)
        try:
            self.raise_if_stopped()
            with self.timing(model), self.trace.call(model):
                return self._host.call(model, job or self.job, inputs)
        finally:
            self._models_in_call.remove(model)

    @contextmanager
    def timing(self, model: str) -> Iterator[None]:
        """Counts the time inside as a wait for that model's stage."""
        began = time.perf_counter()
        try:
            yield
        finally:
            self.stage_seconds[STAGES[model]] += time.perf_counter() - began

    def timings(self) -> dict[str, float]:
        return {stage: round(seconds, 4) for stage, seconds in self.stage_seconds.copy().items()}

    def raise_if_stopped(self) -> None:
        if self.stop_reason:
            raise self.stop_reason

    def wait(self, changed: threading.Condition, is_ready: Callable[[], bool]) -> None:
        """Waits on a condition that the caller holds, until it is ready or the request is stopped."""
        self._waiting_on = changed
        changed.wait_for(lambda: self.stop_reason or is_ready())
        self._waiting_on = None
        self.raise_if_stopped()

    def lead_seconds(self, samples: int = 0) -> float:
        """Returns how soon the next `samples` are needed."""
        if not (self.listener and self.listener.has_turn):
            return min(
                UNSTREAMED_LEAD_SECONDS + (self.samples_made + samples) / SAMPLE_RATE, MAX_LEAD_SECONDS
            )
        if not self.listener.playback_ends:
            return FIRST_CHUNK_LEAD_SECONDS + min(self.listener.waited_seconds / 2, WAITED_LEAD_SECONDS)
        return min(DUE_SHARE * self.listener.lead, MAX_LEAD_SECONDS)

    def priority(self, samples: int) -> Tensors:
        """Returns the inputs that tell an inner model how urgent the next `samples` are."""
        live = {"live": np.array([True])} if self.listener and self.listener.has_turn else {}
        return {"lead_seconds": float32(self.lead_seconds(samples)), **live}

    def stop_if_abandoned(self) -> None:
        """Stops a request that has timed out or lost its caller.

        The watchdog thread calls this, because Triton cannot interrupt the worker's inner call.
        """
        if not self.stop_reason:
            if self._timeout_seconds and time.monotonic() - self.arrived > self._timeout_seconds:
                limit = self._timeout_seconds
                self.stop_reason = TimedOut(f"the request took more than its limit of {limit:g} s")
            elif self.reply.is_cancelled():
                self.stop_reason = Cancelled("the caller has left")
        # This is repeated at each visit, because a drop can overtake the call that it is meant for.
        if self.stop_reason:
            self.reply.fail(self.stop_reason)
            self.drop()
            if changed := self._waiting_on:
                with changed:
                    changed.notify_all()

    def drop(self) -> None:
        """Tells each inner model that holds work of this request to give it up."""
        holders = [(model, self.job) for model in QUEUED_MODELS if model in self._models_in_call]
        for model, job in holders + [("talker", job) for job in self.talker_jobs.copy()]:
            with suppress(RequestError):
                self._host.call(model, job, {"drop": np.array([True])})
