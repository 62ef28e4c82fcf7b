"""Makes the `TritonPythonModel` class that a model.py must define."""

import os
import threading
from collections.abc import Callable
from typing import Any

import triton_python_backend_utils as backend

from ..errors import InvalidInput
from ..hosting.dynamic_batch import DynamicBatchRunner
from ..hosting.interfaces import ConcurrentModel, DynamicBatchModel, Host, SequentialModel
from .host import TritonHost, TritonReply, job_of
from .wire import error_response, from_triton, has_text, to_triton


def one_at_a_time(build: Callable[[Host], SequentialModel], inner_only: bool = False) -> type:
    class TritonPythonModel:
        def initialize(self, arguments: dict[str, str]) -> None:
            self._host = TritonHost(arguments)
            self._step = build(self._host)

        def execute(self, requests: list[Any]) -> list[Any]:
            return [self._answer(request) for request in requests]

        def finalize(self) -> None:
            self._host.close()

        def _answer(self, request: Any) -> Any:
            try:
                if inner_only and not job_of(request):
                    raise InvalidInput("this model holds other requests' state, so only talker may call it")
                return backend.InferenceResponse(to_triton(self._step(from_triton(request.inputs()))))
            except Exception as error:
                return error_response(error, has_text(request))

    return TritonPythonModel


def in_batches(build: Callable[[Host], DynamicBatchModel[Any]]) -> type:
    class TritonPythonModel:
        def initialize(self, arguments: dict[str, str]) -> None:
            self._host = TritonHost(arguments)
            self._server = DynamicBatchRunner(self._host, build(self._host))

        def execute(self, requests: list[Any]) -> list[Any]:
            calls = [(from_triton(each.inputs()), set(each.requested_output_names())) for each in requests]
            return [
                error_response(answer, private=False)
                if isinstance(answer, Exception)
                else backend.InferenceResponse(to_triton(answer))
                for answer in self._server.answer(calls)
            ]

        def finalize(self) -> None:
            self._host.close()

    return TritonPythonModel


def _end_process(failure: threading.ExceptHookArgs) -> None:
    """Without that thread the model's requests would hang. The supervisor notices a process's end."""
    threading.__excepthook__(failure)
    os._exit(1)


def many_at_once(build: Callable[[Host], ConcurrentModel]) -> type:
    class TritonPythonModel:
        def initialize(self, arguments: dict[str, str]) -> None:
            threading.excepthook = _end_process
            self._host = TritonHost(arguments)
            self._service = build(self._host)

        def execute(self, requests: list[Any]) -> None:
            """Returns at once, so that Triton hands over the next request. The answers come later."""
            for request in requests:
                reply = TritonReply(request)
                try:
                    self._service.accept(from_triton(request.inputs()), reply)
                except Exception as error:
                    reply.fail(error)

        def finalize(self) -> None:
            self._service.close()
            self._host.close()

    return TritonPythonModel
