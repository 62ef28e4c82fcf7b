import threading
from concurrent.futures import ThreadPoolExecutor

from ..errors import Unavailable
from ..request import Request
from ..tensors import Tensors
from .base import Host, Reply
from .synthesis import Synthesizer

MAX_RUNNING = 48  # Each has one inner call open, and the server allows 128.
MAX_WAITING = 256
PENDING_METRIC = "indextts_requests_pending"


class TtsModel:
    def __init__(self, host: Host) -> None:
        self._manifest = host.repository.manifest
        self._synthesizer = Synthesizer(host)
        self._workers = ThreadPoolExecutor(MAX_RUNNING, thread_name_prefix="request")
        self._places = threading.BoundedSemaphore(MAX_RUNNING + MAX_WAITING)
        self._count_pending = host.metric("GAUGE", PENDING_METRIC, "Requests that are running or waiting")

    def accept(self, inputs: Tensors, reply: Reply) -> None:
        request = Request.read(inputs, self._manifest)
        if not self._places.acquire(blocking=False):
            raise Unavailable("the queue is full; try again shortly")
        self._count_pending(1)
        self._workers.submit(self._answer, request, reply)

    def close(self) -> None:
        self._workers.shutdown(wait=False, cancel_futures=True)

    def _answer(self, request: Request, reply: Reply) -> None:
        try:
            outputs = self._synthesizer.speak(request, reply.is_cancelled)
        except Exception as error:
            reply.fail(error)
        else:
            reply.finish(outputs)
        finally:
            self._places.release()
            self._count_pending(-1)
