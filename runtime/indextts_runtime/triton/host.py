"""Triton's services, behind the `Host` and `Reply` interfaces."""

import os
import threading
import time
from functools import cached_property
from pathlib import Path
from typing import Any

import triton_python_backend_utils as backend

from ..engines.clock import Clock
from ..manifest.manifests import CompanionManifest, Manifest
from ..metrics import ENGINE, ENGINE_REPORT_SECONDS, Metric
from ..repository.parts import Companion, Repository
from ..settings import INNER_KEY, Settings
from ..tensors import Tensors
from .wire import error_response, has_text, outputs_of, to_triton

# Our own calls have ids that start with this. Callers outside do not know it.
INNER = f"inner-{os.environ.get(INNER_KEY, '')}-"
CHANGES = {"COUNTER": "increment", "GAUGE": "set", "HISTOGRAM": "observe"}


def job_of(request: Any) -> str:
    return str(request.request_id()).partition(INNER)[2]


class TritonHost:
    def __init__(self, arguments: dict[str, str]) -> None:
        # Triton calls the model's own folder its repository.
        self._root, self._model = Path(arguments["model_repository"]).parent, arguments["model_name"]
        self._settings, self._clock = Settings.from_environment(), Clock()
        self._families: dict[Metric, Any] = {}
        self._series: dict[tuple[str, ...], Any] = {}
        self._closed = False
        self._metrics_lock = threading.Lock()
        threading.Thread(target=self._report, name="clock", daemon=True).start()

    @cached_property
    def repository(self) -> Repository:
        return Repository(self._root, Manifest.load(self._root), self._settings, self._model, self._clock)

    @cached_property
    def companion(self) -> Companion:
        manifest = CompanionManifest.load(self._root, self._model)
        return Companion(self._root, manifest, self._settings, self._model, self._clock)

    def call(self, model: str, job: str, inputs: Tensors) -> Tensors:
        request = backend.InferenceRequest(
            model_name=model,
            request_id=INNER + job,
            inputs=to_triton(inputs),
            requested_output_names=[],
            preferred_memory=backend.PreferredMemory(backend.TRITONSERVER_MEMORY_CPU, 0),
        )
        return outputs_of(request.exec(), INNER + job)

    def record(self, metric: Metric, value: float, **labels: str) -> None:
        with self._metrics_lock:  # Two threads that change a metric at once crash the process.
            if not self._closed:
                getattr(self._find(metric, labels), CHANGES[metric.kind])(value)

    def _report(self) -> None:
        reported = 0.0
        while not self._closed:
            time.sleep(ENGINE_REPORT_SECONDS)
            if (seconds := self._clock.seconds) > reported:
                self.record(ENGINE, seconds - reported)
                reported = seconds

    def _find(self, metric: Metric, labels: dict[str, str]) -> Any:
        if metric not in self._families:
            kind = getattr(backend.MetricFamily, metric.kind)
            self._families[metric] = backend.MetricFamily(metric.name, metric.description, kind)
        if (key := (metric.name, *labels.values())) not in self._series:
            buckets = {"buckets": list(map(float, metric.buckets))} if metric.buckets else {}
            labels = {"model": self._model, **labels}
            self._series[key] = self._families[metric].Metric(labels=labels, **buckets)
        return self._series[key]

    def close(self) -> None:
        """A metric that is still there when the process ends crashes it, as does one without its family."""
        with self._metrics_lock:
            self._closed = True
            self._series.clear()
            self._families.clear()


class TritonReply:
    def __init__(self, request: Any) -> None:
        self.job = job_of(request)
        self._private = has_text(request)
        self._sender = request.get_response_sender()
        self._lock = threading.Lock()  # Any use of a sender after its last answer crashes the process.

    def send(self, outputs: Tensors) -> None:
        self._send(outputs, 0)

    def finish(self, outputs: Tensors) -> None:
        self._send(outputs, backend.TRITONSERVER_RESPONSE_COMPLETE_FINAL)

    def fail(self, error: Exception) -> None:
        self._send(error, backend.TRITONSERVER_RESPONSE_COMPLETE_FINAL)

    def is_cancelled(self) -> bool:
        with self._lock:
            return self._sender is not None and bool(self._sender.is_cancelled())

    def _send(self, answer: Tensors | Exception, final: int) -> None:
        with self._lock:
            if (sender := self._sender) is None:
                return
            if isinstance(answer, Exception):
                response = error_response(answer, self._private)
            else:
                # Held until the end, or Triton would free those not asked for without the interpreter's lock.
                tensors = to_triton(answer)
                response = backend.InferenceResponse(tensors)
            if final:
                self._sender = None
            sender.send(response, flags=final)
