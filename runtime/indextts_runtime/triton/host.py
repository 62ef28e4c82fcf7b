"""Implements the `Host` and `Reply` interfaces with Triton's Python backend."""

import json
import logging
import os
import threading
import time
from functools import cached_property
from pathlib import Path
from typing import Any

import triton_python_backend_utils as backend

from .. import gate, progress, tracing
from ..engines.clock import Clock
from ..errors import RequestError
from ..manifest.manifests import Manifest, OptionalManifest
from ..metrics import ENGINE, LATE_GAUGES, LATE_REPORT_SECONDS, Metric
from ..repository.parts import OptionalPart, Repository
from ..settings import INNER_KEY, Settings
from ..tensors import Tensors
from .command_line import triton_trace_url
from .conversion import error_response, has_strings, outputs_of, to_triton
from .load_checks import check_load, has_other_instances
from .shared_memory import keep_message_memory, lacks_room_for, room_for

# The request id of a call between our models is this prefix and then the job. Outside callers do not know it.
INNER_ID_PREFIX = f"inner-{os.environ.get(INNER_KEY, '')}-"
UPDATE_METHODS = {"COUNTER": "increment", "GAUGE": "set", "HISTOGRAM": "observe"}


def job_of(request: Any) -> str:
    """Returns the job that a call between our models belongs to, or "" for a call from outside."""
    return str(request.request_id()).partition(INNER_ID_PREFIX)[2]


def trace_headers_of(request: Any) -> dict[str, str]:
    """Returns the context of Triton's own span if it has one, and otherwise that which the caller sent."""
    values = json.loads(request.trace().get_context() or request.parameters() or "{}")
    return {name.lower(): str(value) for name, value in values.items() if name.lower() in tracing.HEADERS}


class TritonHost:
    """Gives one model its exported files, BLS calls to the other models, and Triton's metrics."""

    def __init__(self, arguments: dict[str, str]) -> None:
        # Triton calls the model's own folder its repository.
        self._root = Path(arguments["model_repository"]).parent
        self._model_name = arguments["model_name"]
        config, instance = json.loads(arguments["model_config"]), arguments["model_instance_name"]
        check_load(self._model_name, instance, config, self._root)
        self._labels = {"model": self._model_name}
        # Processes that have the same labels share a series, and Triton aborts once either has freed it. Two
        # processes of a model meet during a reload, which only `serve` rules out, and as its instances.
        if has_other_instances(config, instance) or not os.environ.get(gate.VARIABLE):
            self._labels["process"] = str(os.getpid())
        keep_message_memory()
        self._tracer_provider: Any = None
        self._settings = Settings.from_environment()
        self._clock = Clock()
        self._families: dict[Metric, Any] = {}
        self._series: dict[tuple[str, ...], Any] = {}
        self._closed = False
        self._metrics_lock = threading.Lock()
        self._report_lock = threading.Lock()
        self._late_gauges: dict[Metric, float] = {}
        self._reported_gauges: dict[Metric, float] = {}
        self._reported_seconds = 0.0
        threading.Thread(target=self._keep_reporting, name="metrics", daemon=True).start()
        if folder := os.environ.get(gate.VARIABLE):
            progress.start_reporting(folder)

    @cached_property
    def repository(self) -> Repository:
        manifest = Manifest.load(self._root)
        return Repository(self._root, manifest, self._settings, self._model_name, self._clock)

    @cached_property
    def optional_part(self) -> OptionalPart:
        manifest = OptionalManifest.load(self._root, self._model_name)
        return OptionalPart(self._root, manifest, self._settings, self._model_name, self._clock)

    def call(self, model: str, job: str, inputs: Tensors) -> Tensors:
        request = backend.InferenceRequest(
            model_name=model,
            request_id=INNER_ID_PREFIX + job,
            inputs=to_triton(inputs),
            requested_output_names=[],
            preferred_memory=backend.PreferredMemory(backend.TRITONSERVER_MEMORY_CPU, 0),
        )
        return outputs_of(request.exec(), INNER_ID_PREFIX + job)

    def enable_tracing(self) -> None:
        self._tracer_provider = tracing.tracer_provider("indextts-triton", triton_trace_url())

    def trace(self, headers: dict[str, str]) -> tracing.RequestTrace:
        if self._tracer_provider is None:
            return tracing.RequestTrace()
        return tracing.RecordedTrace(self._tracer_provider, self._model_name, headers)

    def record(self, metric: Metric, value: float, **labels: str) -> None:
        if metric in LATE_GAUGES:
            self._late_gauges[metric] = value
        else:
            self._send(metric, value, labels)

    def _send(self, metric: Metric, value: float, labels: dict[str, str]) -> None:
        with self._metrics_lock:  # Two threads that change a metric at once crash the process.
            if not self._closed:
                update = getattr(self._find_series(metric, labels), UPDATE_METHODS[metric.kind])
                update(value)

    def report_late_metrics(self) -> None:
        with self._report_lock:
            if (seconds := self._clock.seconds) > self._reported_seconds:
                self._send(ENGINE, seconds - self._reported_seconds, {})
                self._reported_seconds = seconds
            for metric, value in self._late_gauges.copy().items():
                if self._reported_gauges.get(metric) != value:
                    self._send(metric, value, {})
                    self._reported_gauges[metric] = value

    def _keep_reporting(self) -> None:
        while not self._closed:
            time.sleep(LATE_REPORT_SECONDS)
            self.report_late_metrics()

    def _find_series(self, metric: Metric, labels: dict[str, str]) -> Any:
        """Returns Triton's object for a metric with these labels, and creates it on first use."""
        if metric not in self._families:
            kind = getattr(backend.MetricFamily, metric.kind)
            self._families[metric] = backend.MetricFamily(metric.name, metric.description, kind)
        key = (metric.name, *labels.values())
        if key not in self._series:
            buckets = {"buckets": list(map(float, metric.buckets))} if metric.buckets else {}
            self._series[key] = self._families[metric].Metric(labels=self._labels | labels, **buckets)
        return self._series[key]

    def close(self) -> None:
        """Frees the series and then their families.

        The process crashes if a series is still there when it ends, or if a series outlives its family.
        """
        with self._metrics_lock:
            self._closed = True
            self._series.clear()
            self._families.clear()
        if self._tracer_provider:
            self._tracer_provider.shutdown()  # This sends the spans that are still waiting.


class TritonReply:
    """Answers one request through its response sender, from any thread."""

    def __init__(self, request: Any) -> None:
        self.job = job_of(request)
        self.trace_headers = {} if self.job else trace_headers_of(request)
        self.parameters = {} if self.job else json.loads(request.parameters() or "{}")
        self._private = has_strings(request)
        self._sender = request.get_response_sender()
        self._lock = threading.Lock()  # Any use of a sender after its last answer crashes the process.

    def send(self, outputs: Tensors) -> None:
        with room_for(_size(outputs)):
            self._send(outputs, flags=0)

    def finish(self, outputs: Tensors) -> bool:
        try:
            with room_for(_size(outputs)):
                self._send(outputs, backend.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
        except RequestError as error:
            self.fail(error)
            return False
        return True

    def fail(self, error: Exception) -> None:
        self._send(error, backend.TRITONSERVER_RESPONSE_COMPLETE_FINAL)

    def is_cancelled(self) -> bool:
        with self._lock:
            return self._sender is not None and (bool(self._sender.is_cancelled()) or self._has_left())

    def _has_left(self) -> bool:
        return gate.AdmissionGate().has_left(self.parameters.get(gate.CALLER))

    def _send(self, answer: Tensors | Exception, flags: int) -> None:
        with self._lock:
            sender = self._sender
            if sender is None:
                return
            if isinstance(answer, Exception):
                response = error_response(answer, self._private)
            else:
                # This variable keeps the tensors alive until they are sent. Otherwise Triton would free
                # those that the caller did not ask for, without holding the interpreter's lock.
                tensors = to_triton(answer)
                response = backend.InferenceResponse(tensors)
            is_final = flags == backend.TRITONSERVER_RESPONSE_COMPLETE_FINAL
            if is_final:
                self._sender = None
            try:
                sender.send(response, flags=flags)
            except Exception as error:
                if is_final and lacks_room_for(0 if isinstance(answer, Exception) else _size(answer)):
                    _exit_for_restart(error)
                raise


def _size(outputs: Tensors) -> int:
    return sum(array.nbytes for array in outputs.values())


def _exit_for_restart(error: Exception) -> None:
    """Ends the process. Triton has closed the sender, so only a restart can still tell the caller."""
    logging.error("an answer could not be sent: %s", error)
    if os.environ.get(gate.VARIABLE):
        os._exit(1)
