"""Converts tensors and errors to and from Triton's."""

import logging
import re
import traceback
from typing import Any

import triton_python_backend_utils as backend

from ..errors import Cancelled, InvalidInput, RequestError, TimedOut, Unavailable
from ..tensors import Tensors

# By name, because the backend fills in its module only after it has imported the model.
CODES = {
    InvalidInput: "INVALID_ARG",
    Unavailable: "UNAVAILABLE",
    Cancelled: "CANCELLED",
    TimedOut: "CANCELLED",  # Triton has no code of its own for it.
    RequestError: "INTERNAL",
}
BY_STATUS = {kind.status: kind for kind in CODES}
# An ensemble puts its own words in front of a step's message.
STATUS_AND_MESSAGE = re.compile(f"({'|'.join(BY_STATUS)}): (.*)", re.DOTALL)


def to_triton(tensors: Tensors) -> list[Any]:
    return [backend.Tensor(name, array) for name, array in tensors.items()]


def from_triton(tensors: list[Any]) -> Tensors:
    """Copies, because the arrays are views of shared memory, which a cached voice should not hold on to."""
    return {tensor.name(): tensor.as_numpy().copy() for tensor in tensors}


def has_text(request: Any) -> bool:
    return any(tensor.as_numpy().dtype == object for tensor in request.inputs())


def error_response(error: Exception, private: bool) -> Any:
    """With `private`, the message may quote the caller's text or audio, so only the caller gets it."""
    if not isinstance(error, RequestError):
        where = "".join(traceback.format_tb(error.__traceback__))
        logging.error("a request failed:\n%s%s", where, type(error).__name__ if private else repr(error))
        error = RequestError(f"{type(error).__name__}: {error}")
    code = getattr(backend.TritonError, CODES[type(error)])
    # The status is in the message too, as streams and the `generate` routes lose the code.
    return backend.InferenceResponse(error=backend.TritonError(f"{error.status}: {error}", code))


def outputs_of(response: Any, request_id: str) -> Tensors:
    """An inner model's outputs. Its error is raised again as the kind that it was."""
    if response.has_error():
        message = response.error().message().replace(request_id, "")
        if message.endswith("Server not ready"):
            raise Unavailable("the server is stopping")
        match = STATUS_AND_MESSAGE.search(message)
        raise BY_STATUS[match[1]](match[2]) if match else RequestError(message)
    return from_triton(response.output_tensors())
