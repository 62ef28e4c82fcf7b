"""The `tts` and `tts_stream` models admit a request, watch it while it runs, and send its answer.

What happens in between is in `pipeline/synthesis.py`.
"""

import logging
import threading
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import Future
from functools import partial

import numpy as np

from indextts_protocol.parameters import Parameters

from .. import metrics, progress
from ..audio.features import SAMPLE_RATE
from ..errors import RequestError, Unavailable
from ..gate import AdmissionGate, ClosedReason
from ..hosting.fair_share import FairWorkers, has_its_share
from ..hosting.interfaces import Host, Reply
from ..inputs.limits import describe
from ..inputs.request import Request
from ..pipeline.admission import Admission
from ..pipeline.audio_budget import AudioBudget
from ..pipeline.conditioning import Conditioner
from ..pipeline.context import RequestContext
from ..pipeline.listener import Listener
from ..pipeline.response import Chunk, outputs_of
from ..pipeline.synthesis import Synthesizer
from ..settings import MEBIBYTE
from ..tensors import Tensors, strings
from ..tracing import RequestTrace

WATCH_SECONDS = 0.1
WATCH_VOICES_SECONDS = 5
SAMPLE_BYTES = 4
# On its way out, an answer is in this process, in shared memory, and twice in Triton.
COPIES_OF_AN_ANSWER = 4
# On a CPU each row of a batch slows the others, so the rest of a key's requests wait, and cost nothing.
WHOLE_REQUESTS_OF_A_KEY_ON_CPU = 8


class TtsModel:
    """Runs each request on a worker thread, and answers with its whole audio."""

    sends_chunks = False

    def __init__(self, host: Host) -> None:
        self._host = host
        self._settings = host.repository.settings
        self._is_on_cpu = (self._settings.device or host.repository.manifest.device) == "cpu"
        self._conditioner = Conditioner(host)
        self._admission = Admission(host, self._settings.max_streams)
        self._synthesizer = Synthesizer(host, self._conditioner, self._admission)
        self._description = describe(host.repository.manifest, self._conditioner.default_voice).encode()
        self._gate = AdmissionGate()
        self._workers = FairWorkers(self._settings.max_requests, "request")
        # The next sentence of a reply that is playing must not queue behind listeners who wait for a turn.
        self._reply_workers = FairWorkers(self._settings.max_requests, "reply")
        self._max_admitted = self._settings.max_requests + self._settings.max_queue
        self._buffer_bytes = self._settings.answer_buffer_mb * MEBIBYTE
        self._share_bytes = self._buffer_bytes // self._max_admitted
        self._budget = AudioBudget(self._buffer_bytes // COPIES_OF_AN_ANSWER, self._share_bytes, self._gate)
        self._admitted: dict[RequestContext, Future[None]] = {}
        self._is_full = False
        self._lock = threading.Lock()
        self._closed, self._has_work = threading.Event(), threading.Event()
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()
        threading.Thread(target=self._watch_voices, name="voices", daemon=True).start()
        host.record(metrics.PENDING, 0)
        host.enable_tracing()

    def accept(self, inputs: Tensors, reply: Reply) -> None:
        parameters = Parameters.read(reply.parameters)
        if parameters.describe:
            reply.finish({"details": strings(self._description)})
            return
        if parameters.probe:
            self._check_room()
            if self._gate.has_full_queue():  # This is the other entry model's.
                raise Unavailable(ClosedReason.FULL.value)
            reply.finish({})
            return
        trace = self._host.trace(reply.trace_headers)
        try:
            self._admit(inputs, parameters, reply, trace)
        except RequestError as error:
            trace.end(error.status)
            self._host.record(metrics.REQUESTS, 1, status=error.status)
            raise

    def close(self) -> None:
        self._closed.set()
        self._has_work.set()
        for workers in (self._workers, self._reply_workers):
            workers.shutdown()

    def _check_room(self, is_playing: bool = False) -> None:
        if reason := self._gate.closed_reason():
            raise Unavailable(reason.value)
        if self._is_full and not (is_playing and len(self._admitted) < 2 * self._max_admitted):
            raise Unavailable(ClosedReason.FULL.value)

    def _check_share(self, key: str) -> None:
        """One key's requests never fill the queue, which would refuse the others and fail the probes."""
        held = sum(each.key == key for each in self._admitted.copy()) if key else 0
        if has_its_share(key, held, self._max_admitted - len(self._admitted)):
            raise Unavailable("this key has its share of the queue; try again shortly")

    def _admit(self, inputs: Tensors, parameters: Parameters, reply: Reply, trace: RequestTrace) -> None:
        is_playing = parameters.in_reply and self._admission.is_playing(parameters.caller)
        self._check_room(is_playing)
        if not is_playing:
            self._check_share(parameters.key)
        request = Request.read(inputs, self._host.repository.manifest, parameters)
        if request.clip_bytes and sum(each.clip_bytes for each in self._admitted.copy()) > self._buffer_bytes:
            raise Unavailable("too many large clips are waiting; try again shortly")
        # The shorter of the caller's limit and the server's applies, and 0 stands for none.
        timeouts = [limit for limit in (request.timeout_seconds, self._settings.timeout_seconds) if limit]
        listener = self._listener_of(request)
        context = RequestContext(
            self._host, reply, listener, min(timeouts, default=0), trace, parameters.caller, parameters.key
        )
        context.clip_bytes = request.clip_bytes
        workers = self._reply_workers if is_playing else self._workers
        queue, limit = context.key, 0
        if context.key and self._is_on_cpu and not listener:  # Its listeners must not wait behind these.
            queue, limit = f"{context.key} whole", WHOLE_REQUESTS_OF_A_KEY_ON_CPU
        with self._lock:
            self._admitted[context] = workers.submit(queue, partial(self._run, context, request), limit)
            self._has_work.set()
            self._note_pending()

    def _listener_of(self, request: Request) -> Listener | None:
        return None

    def _note_pending(self) -> None:
        if self._is_full != (len(self._admitted) >= self._max_admitted):
            self._is_full = not self._is_full
            self._gate.note_queue("tts_stream" if self.sends_chunks else "tts", self._is_full)
        self._host.record(metrics.PENDING, len(self._admitted))

    def _run(self, context: RequestContext, request: Request) -> None:
        status = "OK"
        try:
            self._answer(context, request)
            self._record_success(context)
        except Exception as error:
            failure = context.stop_reason or error
            status = failure.status if isinstance(failure, RequestError) else RequestError.status
            context.reply.fail(failure)
            context.drop()
        finally:
            self._budget.release(context)
            self._retire(context, status)

    def _answer(self, context: RequestContext, request: Request) -> None:
        chunks = list(self._chunks(context, request))
        outputs = outputs_of(chunks, request.parameters.omit_silence, timings=context.timings())
        context.raise_if_stopped()
        _finish(context, outputs)
        self._record_first_audio(context)

    def _chunks(self, context: RequestContext, request: Request) -> Iterator[Chunk]:
        """Yields the request's chunks. A live stream cannot wait for room, as its listener would run dry."""
        chunks = self._synthesizer.chunks(context, request)
        if context.listener:
            yield from self._admission.paced(context, chunks)
            return
        for chunk in chunks:
            self._budget.reserve(context, chunk.expected_samples * SAMPLE_BYTES)
            yield chunk

    def _record_first_audio(self, context: RequestContext) -> None:
        context.trace.first_audio()
        self._host.record(metrics.FIRST_AUDIO, time.monotonic() - context.arrived)

    def _record_success(self, context: RequestContext) -> None:
        audio_seconds = context.samples_made / SAMPLE_RATE
        if audio_seconds:
            self._host.record(metrics.REAL_TIME, (time.monotonic() - context.arrived) / audio_seconds)
            self._host.record(metrics.AUDIO, audio_seconds)
        for stage, seconds in context.stage_seconds.items():
            self._host.record(metrics.STAGE, seconds, stage=stage)

    def _retire(self, context: RequestContext, status: str) -> None:
        if context.listener:
            self._admission.leave(context.listener, keeps_turn=status == "OK")
        context.trace.end(status, context.samples_made / SAMPLE_RATE)
        self._host.record(metrics.REQUESTS, 1, status=status)
        with self._lock:
            del self._admitted[context]
            self._note_pending()

    def _watch_voices(self) -> None:
        """Any server that shares the store may delete a voice, and none tells the others."""
        while not self._closed.wait(WATCH_VOICES_SECONDS):
            self._conditioner.forget_deleted_voices()

    def _watch(self) -> None:
        """Triton tells of a cancel only when asked, so this asks for as long as there are requests."""
        while self._has_work.wait() and not self._closed.wait(WATCH_SECONDS):
            with self._lock:
                if not self._admitted and self._admission.is_idle:
                    self._has_work.clear()
            if not self._admission.is_idle:
                self._admission.review()
            for context, work in self._admitted.copy().items():
                try:
                    context.stop_if_abandoned()
                except Exception:
                    logging.exception("a request could not be watched")
                # Only a request that is still waiting for a worker can be cancelled, and none will retire it.
                if context.stop_reason and work.cancel():
                    self._retire(context, context.stop_reason.status)


class TtsStreamModel(TtsModel):
    """Sends each chunk of a request's audio as soon as it is made."""

    sends_chunks = True

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._admission.report_start()

    def _listener_of(self, request: Request) -> Listener | None:
        parameters = request.parameters
        if parameters.unhurried:
            return None
        in_reply = parameters.in_reply and bool(parameters.caller)
        playback_ends = time.monotonic() + parameters.lead_ms / 1000 if parameters.lead_ms > 0 else 0
        name = parameters.caller if in_reply else uuid.uuid4().hex
        self._admission.check_room(listener := Listener(name, in_reply, request.wait_for_turn, playback_ends))
        return listener

    def _answer(self, context: RequestContext, request: Request) -> None:
        stream_bytes = stream_samples = 0
        for number, chunk in enumerate(self._chunks(context, request)):
            notes = {
                "timings": context.timings(),
                "speaking": chunk.current_segment,
                "offset": stream_samples,
            }
            stream_samples += chunk.passage.length
            outputs = outputs_of([chunk], request.parameters.omit_silence, **notes)
            stream_bytes += outputs["audio"].nbytes
            if context.listener:
                self._check_backlog(stream_bytes)
            context.raise_if_stopped()
            outputs["is_last"] = np.array([chunk.is_last])
            if chunk.is_last:
                _finish(context, outputs)
            else:
                context.reply.send(outputs)
            if number == 0 and context.listener:
                self._record_first_audio(context)
                self._host.record(metrics.STREAM_WAIT, context.listener.waited_seconds)

    def _check_backlog(self, stream_bytes: int) -> None:
        """Ends a stream that holds more than its share of a full buffer.

        Sending never blocks, and Triton keeps a stream's chunks until its end, whether they are read or not.
        """
        if stream_bytes > self._share_bytes and self._gate.is_closed(ClosedReason.BACKLOG):
            raise Unavailable(ClosedReason.BACKLOG.value)


def _finish(context: RequestContext, outputs: Tensors) -> None:
    with progress.step():  # Copying hours of audio takes a while.
        if not context.reply.finish(outputs):
            raise RequestError("the answer could not be sent")
