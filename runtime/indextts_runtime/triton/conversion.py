"""Converts tensors and errors between the runtime's types and Triton's."""

import logging
import os
import re
import traceback
from typing import Any

import triton_python_backend_utils as backend

from ..engines.cuda_faults import fatal_cuda_error
from ..errors import Cancelled, InvalidInput, RequestError, TimedOut, Unavailable, first_line
from ..gate import AdmissionGate, ClosedReason
from ..tensors import Tensors

# Triton's error codes are given by name, because the backend fills in its module only after it has
# imported the model.
TRITON_ERROR_NAMES = {
    InvalidInput: "INVALID_ARG",
    Unavailable: "UNAVAILABLE",
    Cancelled: "CANCELLED",
    TimedOut: "CANCELLED",  # Triton has no code of its own for it.
    RequestError: "INTERNAL",
}
ERRORS_BY_STATUS = {kind.status: kind for kind in TRITON_ERROR_NAMES}
# An ensemble puts its own words in front of a step's message.
STATUS_AND_MESSAGE = re.compile(f"({'|'.join(ERRORS_BY_STATUS)}): (.*)", re.DOTALL)
# Triton 2.51 and the image's 26.03 both use these words. They only hasten what the supervisor would find.
NOT_LOADED = re.compile(r"Model '(\w+)' is not ready|Request for unknown model: '(\w+)'")
GIVEN_UP = re.compile(r"Stub process .*is not healthy|Failed to obtain the health mutex")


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
        where = "".join(traceback.format_tb(error.__traceback__))
        logging.error("a request failed:\n%s%s", where, type(error).__name__ if private else repr(error))
        _exit_if_cuda_is_lost()
        AdmissionGate().report_failure()
        error = RequestError("the server failed; its log has the cause")
    code = getattr(backend.TritonError, TRITON_ERROR_NAMES[type(error)])
    # The status is in the message too, as streams and the `generate` routes lose the code.
    return backend.InferenceResponse(error=backend.TritonError(f"{error.status}: {error}", code))


def outputs_of(response: Any, request_id: str) -> Tensors:
    """Returns the outputs of a BLS call, or raises the error that the called model raised."""
    if response.has_error():
        message = response.error().message().replace(request_id, "")
        if message.endswith("Server not ready"):
            raise Unavailable("the server is stopping")
        match = STATUS_AND_MESSAGE.search(message)
        if not match and GIVEN_UP.search(message):
            _ask_for_restart()
        if not match and (absent := NOT_LOADED.search(message)):
            raise Unavailable(f"the model '{absent[1] or absent[2]}' is not loaded")
        if not match:
            AdmissionGate().report_failure()  # Another Triton may give a model up in other words.
            raise RequestError(message)
        status, reason = match.groups()
        raise ERRORS_BY_STATUS[status](reason)
    return from_triton(response.output_tensors())


def _exit_if_cuda_is_lost() -> None:
    """Only a new process can use the GPU again. This one would stay ready, and fail every request."""
    if fatal := fatal_cuda_error():
        logging.error("CUDA can run nothing more in this process, so it ends: %s", first_line(fatal))
        os._exit(1)


def _ask_for_restart() -> None:
    """Triton has freed a paused model's request. If that model goes on, it reads freed memory."""
    if (gate := AdmissionGate()).folder:
        gate.close(ClosedReason.LOST_MODEL)
    raise Unavailable(ClosedReason.LOST_MODEL.value)
