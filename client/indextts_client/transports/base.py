"""The interface of a transport, and the conversion of tensors and errors that both transports share."""

import sys
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Protocol

from tritonclient.utils import np_to_triton_dtype

from indextts_protocol.errors import TRITON_GAVE_UP, TRITON_LACKS_MODEL, TRITON_STOPPING, Failure, Reason

from ..errors import (
    AtCapacity,
    IndexTTSError,
    InvalidRequest,
    ServerError,
    TimedOut,
    Unavailable,
    UnknownVoice,
    Unreachable,
    VoiceExists,
)
from ..inputs import Tensors

Parameters = Mapping[str, bool | int | str]  # These are Triton's request parameters.
BY_STATUS = {kind.status: kind for kind in (InvalidRequest, Unavailable, TimedOut)}
BY_REASON: dict[str, type[InvalidRequest]] = {
    Reason.VOICE_NOT_FOUND: UnknownVoice,
    Reason.VOICE_EXISTS: VoiceExists,
}


@dataclass(frozen=True)
class Tls:
    """The paths of the PEM files for a TLS connection.

    `ca` is trusted in place of the usual authorities. `certificate` and `key` are for a server that checks
    its clients.
    """

    ca: str | PathLike[str] | None = None
    certificate: str | PathLike[str] | None = None
    key: str | PathLike[str] | None = None


class Transport(Protocol):
    """A connection to one server."""

    url: str

    async def infer(
        self, model: str, inputs: Tensors, outputs: Sequence[str] = (), parameters: Parameters | None = None
    ) -> Tensors: ...

    def stream(
        self, model: str, inputs: Tensors, parameters: Parameters
    ) -> AsyncGenerator[Tensors, None]: ...

    async def version(self) -> str: ...

    async def has_model(self, model: str) -> bool: ...

    async def close(self) -> None: ...


def triton_inputs(kind: Any, inputs: Tensors) -> list[Any]:
    return [
        kind(name, list(array.shape), np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
        for name, array in inputs.items()
    ]


def with_trace_context(headers: dict[str, str]) -> dict[str, str]:
    """Adds `traceparent` if the caller is inside an OpenTelemetry span, so that the server continues it."""
    context: dict[str, str] = {}
    if "opentelemetry.trace" in sys.modules:  # A caller that has not loaded it is inside no span.
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        TraceContextTextMapPropagator().inject(context)
    return context | headers


def named_error(message: str, otherwise: type[IndexTTSError] = ServerError) -> IndexTTSError:
    """Picks the exception for a server's message. `otherwise` is for one of Triton's that is not known."""
    failure = Failure.decode(message)
    if failure and failure.reason == Reason.AT_CAPACITY:
        return AtCapacity(failure.message)
    if failure and failure.reason:
        kind = BY_REASON.get(failure.reason, InvalidRequest)
        return kind(failure.message, failure.input_name, failure.reason)
    if failure and failure.status in BY_STATUS:
        return BY_STATUS[failure.status](failure.message)
    if TRITON_LACKS_MODEL.search(message):
        return Unavailable(f"the server is stopping, or has other models: {message}")
    if TRITON_STOPPING.search(message):
        return Unavailable("the server is starting or stopping")
    if TRITON_GAVE_UP.search(message):
        return Unavailable("a model of the server has stopped answering")
    return ServerError(failure.message) if failure else otherwise(message)


def unreachable(url: str, cause: object) -> Unreachable:
    return Unreachable(f"no server answers at {url} ({cause})")
