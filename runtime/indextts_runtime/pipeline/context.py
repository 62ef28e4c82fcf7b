"""One request while it runs: its calls to the inner models, its clock, and how it is stopped."""

import time
import uuid
from collections import defaultdict
from contextlib import suppress

import numpy as np

from ..audio.features import SAMPLE_RATE
from ..errors import Cancelled, RequestError, TimedOut
from ..hosting.interfaces import Host, Reply
from ..hosting.priority import MAX_LEAD, WHOLE_LEAD
from ..tensors import Tensors, float32

STAGES = {
    "text_frontend": "text",
    "voice_encoder": "voice",
    "emotion_text": "emotion",
    "talker": "talker",
    "s2mel": "s2mel",
    "bigvgan": "vocoder",
}


class RequestContext:
    def __init__(self, host: Host, reply: Reply, streams: bool, timeout_seconds: float) -> None:
        self.id, self.reply, self.streams = uuid.uuid4().hex, reply, streams
        self.arrived = time.monotonic()
        self.seconds: defaultdict[str, float] = defaultdict(float)  # Spent waiting for each stage.
        self.samples = 0  # Made so far.
        self.error: RequestError | None = None  # Why it was stopped.
        self.is_talking = False  # Whether the talker holds anything of it.
        self._host, self._timeout = host, timeout_seconds
        self._playback_ends = 0.0
        self._calling = ""

    def call(self, model: str, inputs: Tensors) -> Tensors:
        self._calling, began = model, time.perf_counter()
        try:
            self.check()
            return self._host.call(model, self.id, inputs)
        finally:
            self._calling = ""
            self.seconds[STAGES[model]] += time.perf_counter() - began

    def check(self) -> None:
        if self.error:
            raise self.error

    def note_audio(self, samples: int) -> None:
        self.samples += samples
        self._playback_ends = max(self._playback_ends, time.monotonic()) + samples / SAMPLE_RATE

    def lead(self, samples: int) -> Tensors:
        """For work that makes so many samples. A stream's is what its listener has yet to hear."""
        if self.streams:
            seconds = max(0.0, self._playback_ends - time.monotonic())
        else:
            seconds = WHOLE_LEAD + (self.samples + samples) / SAMPLE_RATE
        return {"lead_seconds": float32(min(seconds, MAX_LEAD))}

    def watch(self) -> None:
        """Called now and then from another thread, because Triton can interrupt no inner call."""
        if not self.error:
            if self._timeout and time.monotonic() - self.arrived > self._timeout:
                self.error = TimedOut(f"the request took more than its limit of {self._timeout:g} s")
            elif self.reply.is_cancelled():
                self.error = Cancelled("the caller has left")
        if self.error:  # Each time, as a drop can arrive before the call that it is meant for.
            self.reply.fail(self.error)
            self.drop()

    def drop(self) -> None:
        holders = {self._calling} & {"s2mel", "bigvgan"} | ({"talker"} if self.is_talking else set())
        for model in holders:
            with suppress(RequestError):
                self._host.call(model, self.id, {"drop": np.array([True])})
