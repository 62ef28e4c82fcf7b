"""Converts tensors and errors between the runtime's types and Triton's."""

import logging
import os
from typing import Any

import triton_python_backend_utils as backend

from indextts_protocol.errors import TRITON_GAVE_UP, TRITON_LACKS_MODEL, TRITON_STOPPING, Failure

from ..engines.cuda_faults import fatal_cuda_error
from ..errors import (
    Cancelled,
    InvalidInput,
    RequestError,
    TimedOut,
    Unavailable,
    first_line,
    log_without_message,
)
from ..gate import AdmissionGate, ClosedReason
from ..tensors import Tensors

# Triton's error codes are given by name, because the backend fills in its module only after it has
# imported the model.
TRITON_ERROR_NAMES: dict[type[RequestError], str] = {
    InvalidInput: "INVALID_ARG",
    Unavailable: "UNAVAILABLE",
    Cancelled: "CANCELLED",
    TimedOut: "CANCELLED",  # Triton has no code of its own for it.
    RequestError: "INTERNAL",
}
ERRORS_BY_STATUS = {kind.status: kind for kind in TRITON_ERROR_NAMES}


def to_triton(tensors: Tensors) -> list[Any]:
    return [backend.Tensor(name, array) for name, array in tensors.items()]


def from_triton(tensors: list[Any]) -> Tensors:
    """Copies the arrays, because they are views of shared memory, which a cached voice must not hold."""
    return {tensor.name(): tensor.as_numpy().copy() for tensor in tensors}


def has_strings(request: Any) -> bool:
    """Tells whether a request has a BYTES input, which may be the caller's text or audio."""
    return any(tensor.as_numpy().dtype == object for tensor in request.inputs())


def error_response(error: Exception, private: bool) -> Any:
    """Makes the response for an error, and logs the error if it is unexpected.

    With `private`, the message may quote the caller's text or audio, so it is kept out of the log.
    """
    if not isinstance(error, RequestError):
        if private:
            log_without_message("a request failed", error)
        else:
            logging.error("a request failed", exc_info=error)
        _exit_if_cuda_is_lost()
        AdmissionGate().report_failure()
        error = RequestError("the server failed; its log has the cause")
    code = getattr(backend.TritonError, TRITON_ERROR_NAMES[ERRORS_BY_STATUS[error.status]])
    return backend.InferenceResponse(error=backend.TritonError(error.failure().encode(), code))


def outputs_of(response: Any, request_id: str) -> Tensors:
    """Returns the outputs of a BLS call, or raises the error that the called model raised."""
    if not response.has_error():
        return from_triton(response.output_tensors())
    message = response.error().message().replace(request_id, "")
    if failure := Failure.decode(message):
        if failure.reason:
            problem = failure.message.removeprefix(failure.input_name).lstrip()
            raise InvalidInput(failure.input_name, problem, failure.reason)
        raise ERRORS_BY_STATUS[failure.status](failure.message)
    if TRITON_STOPPING.search(message):
        raise Unavailable(ClosedReason.DRAINING.value)
    if TRITON_GAVE_UP.search(message):  # This only hastens what the supervisor would find.
        _ask_for_restart()
    if absent := TRITON_LACKS_MODEL.search(message):
        raise Unavailable(f"the model '{absent[1]}' is not loaded")
    AdmissionGate().report_failure()  # Another Triton may give a model up in other words.
    raise RequestError(message)


def _exit_if_cuda_is_lost() -> None:
    """Ends the process after a fatal CUDA error. It would stay ready, and fail every request."""
    if fatal := fatal_cuda_error():
        logging.error("CUDA can run nothing more in this process, so it ends: %s", first_line(fatal))
        os._exit(1)


def _ask_for_restart() -> None:
    """Has the server restarted, as a paused model would go on to read a request that Triton has freed."""
    if (gate := AdmissionGate()).folder:
        gate.close(ClosedReason.LOST_MODEL)
    raise Unavailable(ClosedReason.LOST_MODEL.value)
