"""Triton's services, behind the `Host` and `Reply` interfaces."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import triton_python_backend_utils as backend

from ..repository import Repository
from ..settings import Settings
from ..tensors import Tensors
from .wire import error_response, outputs_of, to_triton


class TritonHost:
    def __init__(self, arguments: dict[str, str]) -> None:
        # Triton calls the model's own folder its repository.
        root = Path(arguments["model_repository"]).parent
        self.repository = Repository.open(root, Settings.from_environment(), arguments["model_name"])
        self._metrics: dict[str, tuple[Any, Any]] = {}  # With its family, which must outlive it.
        self._metrics_lock = threading.Lock()

    def call(self, model: str, job: str, inputs: Tensors) -> Tensors:
        request = backend.InferenceRequest(
            model_name=model,
            request_id=job,
            inputs=to_triton(inputs),
            requested_output_names=[],
            preferred_memory=backend.PreferredMemory(backend.TRITONSERVER_MEMORY_CPU, 0),
        )
        return outputs_of(request.exec())

    def metric(self, kind: str, name: str, description: str) -> Callable[[float], None]:
        family = backend.MetricFamily(
            name=name, description=description, kind=getattr(backend.MetricFamily, kind)
        )
        self._metrics[name] = family, family.Metric(labels={})

        def add(amount: float) -> None:
            with self._metrics_lock:  # Two threads that change a metric at once crash the process.
                if name in self._metrics:
                    self._metrics[name][1].increment(amount)

        return add

    def close(self) -> None:
        """A metric that is still there when the process ends crashes it."""
        with self._metrics_lock:
            self._metrics.clear()


class TritonReply:
    def __init__(self, request: Any) -> None:
        self.job: str = request.request_id()
        self._sender = request.get_response_sender()

    def finish(self, outputs: Tensors) -> None:
        # Held until the end, or Triton would free those not asked for without the interpreter's lock.
        tensors = to_triton(outputs)
        self._end(backend.InferenceResponse(tensors))

    def fail(self, error: Exception) -> None:
        self._end(error_response(error))

    def is_cancelled(self) -> bool:
        return bool(self._sender.is_cancelled())

    def _end(self, response: Any) -> None:
        self._sender.send(response, flags=backend.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
