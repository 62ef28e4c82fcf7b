"""Puts a queue in front of a stage that batches, which is how `s2mel`, `bigvgan` and `aligner` work."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Generic

from .. import metrics
from ..errors import Cancelled, InvalidInput
from ..tensors import Tensors, read_flag
from .batcher import Batcher, Result, Stage, Task, W
from .interfaces import Host, Reply
from .outside_calls import OutsideCalls
from .priority import Priority

CLOSE_SECONDS = 2


class QueuedModel(Generic[W]):
    """Reads each call into a piece of work for the batcher, and answers it with its result.

    A result that is a single array becomes the output named `output`.
    """

    def __init__(
        self,
        host: Host,
        stage: Stage[W],
        read: Callable[[Tensors], W],
        output: str = "",
        settle: Callable[[W], None] | None = None,
    ) -> None:
        self._host, self._read, self._output = host, read, output
        self._batcher = Batcher(stage, partial(host.record, metrics.BATCH), settle)
        self._outside = OutsideCalls(host, metrics.PENDING, metrics.REQUESTS)
        # Minutes of audio take a while to read, and the server's own calls must not wait for that.
        self._outside_reader = ThreadPoolExecutor(1, thread_name_prefix="outside")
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
        if reply.job:
            self._submit(inputs, reply)
        else:
            self._outside_reader.submit(self._submit_outside_call, inputs, self._outside.admit(inputs, reply))

    def close(self) -> None:
        self._outside_reader.shutdown(wait=False, cancel_futures=True)
        self._batcher.stop()
        self._thread.join(CLOSE_SECONDS)

    def _submit_outside_call(self, inputs: Tensors, reply: Reply) -> None:
        try:
            if reply.is_cancelled():
                raise Cancelled("the caller has left")
            self._submit(inputs, reply)
        except Exception as error:
            reply.fail(error)

    def _submit(self, inputs: Tensors, reply: Reply) -> None:
        priority, on_end = Priority.read(inputs, reply.job), partial(self._answer, reply)
        is_abandoned = None if reply.job else reply.is_cancelled
        self._batcher.submit(Task(reply.job, priority, self._read(inputs), on_end, is_abandoned))
        self._record_depth()

    def _answer(self, reply: Reply, outcome: Result | Exception) -> None:
        if isinstance(outcome, Exception):
            reply.fail(outcome)
        else:
            reply.finish(outcome if isinstance(outcome, dict) else {self._output: outcome})
        self._record_depth()

    def _record_depth(self) -> None:
        with self._lock:  # Without it, an older figure could be the last one written.
            self._host.record(metrics.QUEUE, len(self._batcher))
