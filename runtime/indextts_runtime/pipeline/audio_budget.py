"""Bounds the audio that an entry model's requests hold together, by making long ones wait their turn."""

import threading
import time

from ..errors import Unavailable
from ..gate import AdmissionGate, ClosedReason
from .context import RequestContext

POLL_SECONDS = 0.1
BACKLOG_SECONDS = 10  # A full buffer empties sooner than this, unless a caller has stopped reading.
MARGIN = 1.25  # Room is taken for more than is expected, so that a request seldom has to wait twice.


class AudioBudget:
    """Makes long requests wait for room. The oldest of them never waits, so any answer is possible."""

    def __init__(self, max_bytes: int, share_bytes: int, gate: AdmissionGate) -> None:
        self._max_bytes, self._share_bytes, self._gate = max_bytes, share_bytes, gate
        self._reserved: dict[RequestContext, int] = {}  # The long requests are here, the oldest first.
        self._changed = threading.Condition()

    def reserve(self, context: RequestContext, expected_bytes: int) -> None:
        """Waits until there is room for the request's whole answer."""
        if expected_bytes <= max(self._share_bytes, self._reserved.get(context, 0)):
            return
        wanted = int(MARGIN * expected_bytes)
        with self._changed:
            is_first_time = context not in self._reserved
            self._reserved.setdefault(context, 0)
            context.wait(self._changed, lambda: self._has_room(context, wanted))
            self._reserved[context] = wanted
        if is_first_time:
            self._wait_for_readers(context)

    def release(self, context: RequestContext) -> None:
        with self._changed:
            if self._reserved.pop(context, None) is not None:
                self._changed.notify_all()

    def _has_room(self, context: RequestContext, wanted: int) -> bool:
        others = sum(self._reserved.values()) - self._reserved[context]
        return others + wanted <= self._max_bytes or context is next(iter(self._reserved))

    def _wait_for_readers(self, context: RequestContext) -> None:
        """Waits for room in Triton's buffer, where answers that have left this budget stay until read."""
        deadline = time.monotonic() + BACKLOG_SECONDS
        while self._gate.is_closed(ClosedReason.BACKLOG):
            context.raise_if_stopped()
            if time.monotonic() > deadline:
                raise Unavailable(ClosedReason.BACKLOG.value)
            time.sleep(POLL_SECONDS)
