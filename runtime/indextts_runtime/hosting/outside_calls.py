"""Bounds and counts the calls that an inner model gets from outside the server.

The entry models bound their own calls, so without this an inner model would be a way round every limit.
"""

import threading
from collections import Counter
from collections.abc import Callable
from functools import partial

from ..errors import RequestError, Unavailable
from ..gate import AdmissionGate, ClosedReason
from ..metrics import Metric
from ..settings import MEBIBYTE
from ..tensors import Tensors
from .interfaces import Host, Reply

MAX_CALLS = 256
MAX_BYTES = 64 * MEBIBYTE  # This is ten minutes of audio for the aligner.


class OutsideCalls:
    """Admits one model's outside calls. Each `kind` has bounds of its own, so that none keeps another out."""

    def __init__(self, host: Host, pending: Metric, ended: Metric) -> None:
        self._host, self._pending, self._ended = host, pending, ended
        self._gate = AdmissionGate()
        self._calls: Counter[str] = Counter()
        self._bytes: Counter[str] = Counter()
        self._lock = threading.Lock()

    def admit(self, inputs: Tensors, reply: Reply, kind: str = "", max_calls: int = MAX_CALLS) -> Reply:
        """Returns the reply to use. If it is an outside call's, ending it frees that call's place."""
        if reply.job:
            return reply
        size = sum(sum(map(len, each)) if each.dtype == object else each.nbytes for each in inputs.values())
        with self._lock:
            is_full = self._calls[kind] >= max_calls or self._bytes[kind] + size > max(MAX_BYTES, size)
            if is_full or self._gate.is_closed(ClosedReason.DRAINING):
                self._host.record(self._ended, 1, status=Unavailable.status)
                raise Unavailable((ClosedReason.FULL if is_full else ClosedReason.DRAINING).value)
            self._count(kind, 1, size)
        return CountedReply(reply, partial(self._retire, kind, size))

    def _retire(self, kind: str, size: int, status: str) -> None:
        self._host.record(self._ended, 1, status=status)
        with self._lock:
            self._count(kind, -1, -size)

    def _count(self, kind: str, calls: int, size: int) -> None:
        self._calls[kind] += calls
        self._bytes[kind] += size
        self._host.record(self._pending, self._calls.total())


class CountedReply:
    """A `Reply` that tells how it ended. It does so first, so its caller's next call finds the place free."""

    def __init__(self, reply: Reply, on_end: Callable[[str], None]) -> None:
        self.job, self.trace_headers, self.parameters = reply.job, reply.trace_headers, reply.parameters
        self._reply, self._on_end = reply, on_end
        self._ended = threading.Lock()

    def send(self, outputs: Tensors) -> None:
        self._reply.send(outputs)

    def finish(self, outputs: Tensors) -> bool:
        self._end("OK")
        return self._reply.finish(outputs)

    def fail(self, error: Exception) -> None:
        self._end(error.status if isinstance(error, RequestError) else RequestError.status)
        self._reply.fail(error)

    def is_cancelled(self) -> bool:
        return self._reply.is_cancelled()

    def _end(self, status: str) -> None:
        if self._ended.acquire(blocking=False):
            self._on_end(status)
