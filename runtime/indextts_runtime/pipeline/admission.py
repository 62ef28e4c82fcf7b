"""Lets a live stream begin only when the server can carry it to its end. Until then it waits in line."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from .. import metrics
from ..audio.features import SAMPLE_RATE
from ..errors import AtCapacity
from ..hosting.fair_share import KeyTurns
from ..hosting.interfaces import Host
from ..hosting.priority import URGENT_SECONDS
from ..hosting.spare_time import Pressure
from .capacity import LEAST_MEASURED_SECONDS, Capacity
from .context import RequestContext
from .listener import SETTLED_LEAD_SECONDS, Listener
from .response import Chunk


class Admission:
    """Holds the listeners that have a turn, and those that wait. `max_streams` overrules the measure."""

    def __init__(self, host: Host, max_streams: int) -> None:
        self.capacity = Capacity()
        self._host, self._max_streams = host, max_streams
        self._pressure = Pressure()
        self._lock = threading.Lock()
        # Each listener has its key here. Those who wait are in the order of their coming.
        self._active: dict[Listener, str] = {}
        self._waiting: dict[Listener, str] = {}
        self._turns = KeyTurns()
        # A reply keeps its turn between its sentences, until its listener has played all that it has.
        self._kept_until: dict[str, float] = {}

    @property
    def is_idle(self) -> bool:
        return not self._kept_until

    def report_start(self) -> None:
        for counter in (metrics.UNDERRUNS, metrics.UNDERRUN_SECONDS):
            self._host.record(counter, 0)
        self.review()

    def is_playing(self, name: str) -> bool:
        with self._lock:
            return name in self._names()

    def check_room(self, listener: Listener) -> None:
        """Refuses at once a listener who would have to wait, and does not want to."""
        with self._lock:
            if not listener.may_wait and not self._may_begin(listener):
                raise AtCapacity

    def wait_for_turn(self, context: RequestContext, meanwhile: Callable[[], None] = lambda: None) -> None:
        """`meanwhile` starts whatever can be done in spare time, and is called only if there is a wait."""
        listener, began = context.listener, time.monotonic()
        assert listener
        with self._lock:
            if self._may_begin(listener):
                self._give_turn(listener, context.key)
            elif listener.may_wait or listener.chunks:
                self._waiting[listener] = context.key
            else:
                raise AtCapacity
        if not listener.has_turn:
            self.review()
            meanwhile()
            with listener.turn_changed:
                context.wait(listener.turn_changed, lambda: listener.has_turn)
            listener.waited_seconds = time.monotonic() - began

    def paced(self, context: RequestContext, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """Yields a stream's chunks. It measures each, and has other work give way while one is pressing."""
        listener = context.listener
        assert listener
        while True:
            chunk, is_pressing = None, context.lead_seconds() < URGENT_SECONDS
            if is_pressing:
                self._note_pressing(self.capacity.begin_chunk)
            try:
                chunk = next(chunks)
            finally:
                speech_seconds = len(chunk.passage.speech) / SAMPLE_RATE if chunk else 0
                if is_pressing:
                    self._note_pressing(partial(self.capacity.end_chunk, speech_seconds))
            if not listener.chunks and speech_seconds >= LEAST_MEASURED_SECONDS:
                self.capacity.note_first_render(
                    context.stage_seconds["s2mel"] + context.stage_seconds["vocoder"]
                )
            silence = listener.note_audio(chunk.passage.length / SAMPLE_RATE) if chunk.passage.length else 0
            yield chunk
            if silence:
                self._host.record(metrics.UNDERRUNS, 1)
                self._host.record(metrics.UNDERRUN_SECONDS, silence)
            if chunk.is_last:
                return
            if chunk.ended_segments and silence and self._waiting and self.capacity.speed < 1:
                # No listener can be kept going here, so a long text takes turns with the others.
                self.leave(listener, keeps_turn=False)
                self.wait_for_turn(context)
            self.review()

    def leave(self, listener: Listener, keeps_turn: bool) -> None:
        with self._lock:
            self._waiting.pop(listener, None)
            if keeps_turn and listener.in_reply and listener.has_turn:
                self._kept_until[listener.name] = listener.playback_ends
            listener.has_turn = False
            self._active.pop(listener, None)
        self.review()

    def review(self) -> None:
        """Gives turns to those who wait, as far as there is room, and reports the figures."""
        with self._lock:
            now = time.monotonic()
            self._kept_until = {name: until for name, until in self._kept_until.items() if until > now}
            while self._waiting and self._has_room():
                key = self._turns.choose(
                    dict.fromkeys(self._waiting.values()), Counter(self._active.values())
                )
                listener = next(each for each in self._waiting if self._waiting[each] == key)
                self._give_turn(listener, self._waiting.pop(listener))
            active, capacity = len(self._names()), self._max_streams or self.capacity.streams
            figures = {
                metrics.STREAMS_ACTIVE: active,
                metrics.STREAMS_WAITING: len(self._waiting),
                metrics.STREAM_CAPACITY: capacity,
                metrics.STREAM_LOAD: (active + len(self._waiting)) / capacity,
            }
            for metric, value in figures.items():
                self._host.record(metric, value)

    def _note_pressing(self, change: Callable[[], None]) -> None:
        with self._lock:
            change()
            self._pressure.set(self.capacity.pressing > 0)

    def _names(self) -> set[str]:
        return {listener.name for listener in self._active} | self._kept_until.keys()

    def _may_begin(self, listener: Listener) -> bool:
        return listener.name in self._names() or (not self._waiting and self._has_room())

    def _has_room(self) -> bool:
        if self._max_streams:
            return len(self._names()) < self._max_streams
        starting = sum(not listener.is_settled for listener in self._active)
        return len(self._names()) < self.capacity.streams and starting < self.capacity.starting_streams

    def _give_turn(self, listener: Listener, key: str) -> None:
        self._active[listener] = key
        with listener.turn_changed:
            listener.has_turn, listener.is_settled = True, listener.lead >= SETTLED_LEAD_SECONDS
            listener.turn_changed.notify()
