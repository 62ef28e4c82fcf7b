"""Triton's services, behind the `Host` and `Reply` interfaces."""

from collections.abc import Callable, Iterator, Sequence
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
        self.repository = Repository.open(
            Path(arguments["model_repository"]).parent, Settings.from_environment()
        )
        self._metrics: list[Any] = []  # A family must outlive its metrics.

    def call(self, model: str, job: str, inputs: Tensors, outputs: Sequence[str] = ()) -> Tensors:
        return outputs_of(_request(model, job, inputs, outputs).exec())

    def stream(self, model: str, job: str, inputs: Tensors) -> Iterator[Tensors]:
        responses = _request(model, job, inputs, ()).exec(decoupled=True)
        return filter(None, map(outputs_of, responses))  # The last response may be empty.

    def counter(self, name: str, description: str) -> Callable[[float], None]:
        family = backend.MetricFamily(name=name, description=description, kind=backend.MetricFamily.COUNTER)
        metric = family.Metric(labels={})
        self._metrics += [metric, family]
        return metric.increment


def _request(model: str, job: str, inputs: Tensors, outputs: Sequence[str]) -> Any:
    return backend.InferenceRequest(
        model_name=model,
        request_id=job,
        inputs=to_triton(inputs),
        requested_output_names=list(outputs),
        preferred_memory=backend.PreferredMemory(backend.TRITONSERVER_MEMORY_CPU, 0),
    )


class TritonReply:
    def __init__(self, request: Any) -> None:
        self.job: str = request.request_id()
        self._sender = request.get_response_sender()

    def send(self, outputs: Tensors) -> None:
        self._sender.send(backend.InferenceResponse(to_triton(outputs)))

    def finish(self, outputs: Tensors | None = None) -> None:
        self._end(backend.InferenceResponse(to_triton(outputs)) if outputs else None)

    def fail(self, error: Exception) -> None:
        self._end(error_response(error))

    def is_cancelled(self) -> bool:
        return bool(self._sender.is_cancelled())

    def _end(self, response: Any) -> None:
        self._sender.send(response, flags=backend.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
