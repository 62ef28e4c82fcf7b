"""Makes the `TritonPythonModel` class that a model.py must define.

There is one function for each way in which a model takes its requests. Each is given `build`, which makes
the model itself from a `Host`.
"""

import os
import threading
from collections.abc import Callable
from typing import Any

import triton_python_backend_utils as backend

from .. import progress
from ..errors import InvalidInput
from ..hosting.dynamic_batch import DynamicBatchRunner
from ..hosting.interfaces import ConcurrentModel, DynamicBatchModel, Host, SequentialModel
from .conversion import error_response, from_triton, has_strings, to_triton
from .host import TritonHost, TritonReply, job_of


def one_at_a_time(build: Callable[[Host], SequentialModel], inner_only: bool = False) -> type:
    """Adapts a model that answers each request before it looks at the next.

    With `inner_only`, it refuses every caller that is not one of this server's own models.
    """

    class TritonPythonModel:
        def initialize(self, arguments: dict[str, str]) -> None:
            self._host = TritonHost(arguments)
            self._model = build(self._host)
            self._host.report_late_metrics()

        def execute(self, requests: list[Any]) -> list[Any]:
            with progress.step():
                return [self._answer(request) for request in requests]

        def finalize(self) -> None:
            self._host.close()

        def _answer(self, request: Any) -> Any:
            try:
                if inner_only and not job_of(request):
                    problem = "this model holds other requests' state, so only talker may call it"
                    raise InvalidInput("", problem)
                return backend.InferenceResponse(to_triton(self._model(from_triton(request.inputs()))))
            except Exception as error:
                return error_response(error, has_strings(request))

    return TritonPythonModel


def in_batches(build: Callable[[Host], DynamicBatchModel[Any]]) -> type:
    """Adapts a model whose batches Triton's dynamic batcher forms."""

    class TritonPythonModel:
        def initialize(self, arguments: dict[str, str]) -> None:
            self._host = TritonHost(arguments)
            self._runner = DynamicBatchRunner(self._host, build(self._host))

        def execute(self, requests: list[Any]) -> list[Any]:
            calls = [(from_triton(each.inputs()), set(each.requested_output_names())) for each in requests]
            with progress.step():
                answers = self._runner.answer(calls)
            responses = []
            for answer in answers:
                if isinstance(answer, Exception):
                    responses.append(error_response(answer, private=False))
                else:
                    responses.append(backend.InferenceResponse(to_triton(answer)))
            return responses

        def finalize(self) -> None:
            self._host.close()

    return TritonPythonModel


def _end_process(failure: threading.ExceptHookArgs) -> None:
    """Ends the process when a thread dies, which the supervisor notices. Otherwise requests would hang."""
    threading.__excepthook__(failure)
    os._exit(1)


def many_at_once(build: Callable[[Host], ConcurrentModel]) -> type:
    """Adapts a model that works on many requests at once, and answers them from its own threads."""

    class TritonPythonModel:
        def initialize(self, arguments: dict[str, str]) -> None:
            threading.excepthook = _end_process
            self._host = TritonHost(arguments)
            self._model = build(self._host)
            self._host.report_late_metrics()

        def execute(self, requests: list[Any]) -> None:
            """Returns at once, so that Triton hands over the next request. The answers come later."""
            for request in requests:
                reply = TritonReply(request)
                try:
                    with progress.step(is_work=False):
                        self._model.accept(from_triton(request.inputs()), reply)
                except Exception as error:
                    reply.fail(error)

        def finalize(self) -> None:
            self._model.close()
            self._host.close()

    return TritonPythonModel
