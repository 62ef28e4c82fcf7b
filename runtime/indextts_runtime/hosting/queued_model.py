"""Puts a queue in front of a stage that batches, which is how `s2mel`, `bigvgan` and `aligner` work."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Generic

from .. import metrics
from ..errors import InvalidInput, Unavailable
from ..tensors import Tensors, read_flag, read_number
from .batcher import Batcher, Result, Stage, Task, W
from .interfaces import Host, Reply
from .priority import MAX_LEAD_SECONDS, UNSTREAMED_LEAD_SECONDS

MAX_OUTSIDE_TASKS = 256  # Our own calls are bounded where requests enter.
CLOSE_SECONDS = 2


class QueuedModel(Generic[W]):
    """Reads each call into a piece of work for the batcher, and answers it with its result.

    A result that is a single array becomes the output named `output`.
    """

    def __init__(self, host: Host, stage: Stage[W], read: Callable[[Tensors], W], output: str = "") -> None:
        self._host, self._read, self._output = host, read, output
        self._batcher = Batcher(stage, partial(host.record, metrics.BATCH))
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._batcher.run, name="batcher", daemon=True)
        self._thread.start()
        self._record_depth()

    def accept(self, inputs: Tensors, reply: Reply) -> None:
        if read_flag(inputs, "drop", False):
            if not reply.job:
                raise InvalidInput("drop", "is only for the server's own jobs")
            self._batcher.drop(reply.job)
            reply.finish({})
            return
        if not reply.job and len(self._batcher) >= MAX_OUTSIDE_TASKS:
            raise Unavailable("the queue is full; try again shortly")
        lead = read_number(inputs, "lead_seconds", UNSTREAMED_LEAD_SECONDS, 0, MAX_LEAD_SECONDS)
        due = time.monotonic() + lead
        self._batcher.submit(Task(reply.job, due, self._read(inputs), partial(self._answer, reply)))
        self._record_depth()

    def close(self) -> None:
        self._batcher.stop()
        self._thread.join(CLOSE_SECONDS)

    def _answer(self, reply: Reply, outcome: Result | Exception) -> None:
        if isinstance(outcome, Exception):
            reply.fail(outcome)
        else:
            reply.finish(outcome if isinstance(outcome, dict) else {self._output: outcome})
        self._record_depth()

    def _record_depth(self) -> None:
        with self._lock:  # Without it, an older figure could be the last one written.
            self._host.record(metrics.QUEUE, len(self._batcher))
