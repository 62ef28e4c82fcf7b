"""The entry models: they admit a request, watch it while it runs, and answer."""

import logging
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from .. import metrics
from ..audio.features import SAMPLE_RATE
from ..errors import RequestError, Unavailable
from ..gate import AdmissionGate, ClosedReason
from ..hosting.interfaces import Host, Reply
from ..inputs.request import Request
from ..pipeline.context import RequestContext
from ..pipeline.synthesis import Synthesizer, outputs_of
from ..settings import MEBIBYTE
from ..tensors import Tensors

WATCH_SECONDS = 0.1


class TtsModel:
    streams = False

    def __init__(self, host: Host) -> None:
        self._host, self._settings = host, host.repository.settings
        self._synthesizer, self._gate = Synthesizer(host), AdmissionGate()
        self._workers = ThreadPoolExecutor(self._settings.max_requests, thread_name_prefix="request")
        self._places = self._settings.max_requests + self._settings.max_queue
        self._jobs: dict[RequestContext, Future[None]] = {}
        self._lock, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()
        host.record(metrics.PENDING, 0)

    def accept(self, inputs: Tensors, reply: Reply) -> None:
        try:
            self._admit(inputs, reply)
        except RequestError as error:
            self._host.record(metrics.REQUESTS, 1, status=error.status)
            raise

    def close(self) -> None:
        self._closed.set()
        self._workers.shutdown(wait=False, cancel_futures=True)

    def _admit(self, inputs: Tensors, reply: Reply) -> None:
        if closure := self._gate.closure():
            raise Unavailable(closure.value)
        if len(self._jobs) >= self._places:
            raise Unavailable("the queue is full; try again shortly")
        request = Request.read(inputs, self._host.repository.manifest)
        limits = filter(None, (request.timeout_seconds, self._settings.timeout_seconds))
        job = RequestContext(self._host, reply, self.streams, min(limits, default=0))
        with self._lock:
            self._jobs[job] = self._workers.submit(self._run, job, request)
            self._host.record(metrics.PENDING, len(self._jobs))

    def _run(self, job: RequestContext, request: Request) -> None:
        status = "OK"
        try:
            self._answer(job, request)
            self._record_success(job)
        except Exception as error:
            failure = job.error or error
            status = failure.status if isinstance(failure, RequestError) else RequestError.status
            job.reply.fail(failure)
            job.drop()
        finally:
            self._leave(job, status)

    def _answer(self, job: RequestContext, request: Request) -> None:
        outputs = outputs_of(list(self._synthesizer.chunks(job, request)))
        job.check()
        job.reply.finish(outputs)
        self._host.record(metrics.FIRST_AUDIO, time.monotonic() - job.arrived)

    def _record_success(self, job: RequestContext) -> None:
        if audio := job.samples / SAMPLE_RATE:
            self._host.record(metrics.REAL_TIME, (time.monotonic() - job.arrived) / audio)
            self._host.record(metrics.AUDIO, audio)
        for stage, seconds in job.seconds.items():
            self._host.record(metrics.STAGE, seconds, stage=stage)

    def _leave(self, job: RequestContext, status: str) -> None:
        self._host.record(metrics.REQUESTS, 1, status=status)
        with self._lock:
            del self._jobs[job]
            self._host.record(metrics.PENDING, len(self._jobs))

    def _watch(self) -> None:
        while not self._closed.wait(WATCH_SECONDS):
            for job, work in self._jobs.copy().items():
                try:
                    job.watch()
                except Exception:
                    logging.exception("a request could not be watched")
                if job.error and work.cancel():  # It was still waiting for a worker.
                    self._leave(job, job.error.status)


class TtsStreamModel(TtsModel):
    streams = True

    @property
    def _buffer_share(self) -> int:
        return self._settings.answer_buffer_mb * MEBIBYTE // self._places

    def _answer(self, job: RequestContext, request: Request) -> None:
        for number, chunk in enumerate(self._synthesizer.chunks(job, request)):
            # Sending never blocks, and Triton keeps a stream's chunks until its end, read or not.
            if job.samples * chunk.audio.itemsize > self._buffer_share and self._gate.is_closed(
                ClosedReason.BACKLOG
            ):
                raise Unavailable(ClosedReason.BACKLOG.value)
            job.check()
            outputs = outputs_of([chunk], speaking=chunk.speaking) | {"is_last": np.array([chunk.is_last])}
            (job.reply.finish if chunk.is_last else job.reply.send)(outputs)
            if not number:
                self._host.record(metrics.FIRST_AUDIO, time.monotonic() - job.arrived)
