"""The interface of a transport, and the conversion of tensors and errors that both transports share."""

import re
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Protocol

from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from tritonclient.utils import np_to_triton_dtype

from ..errors import (
    IndexTTSError,
    InvalidRequest,
    ServerError,
    TimedOut,
    Unavailable,
    UnknownVoice,
    Unreachable,
)
from ..inputs import Tensors

Parameters = Mapping[str, bool | int]  # These are Triton's request parameters.
BY_STATUS = {kind.status: kind for kind in (InvalidRequest, Unavailable, TimedOut, ServerError)}
UNKNOWN_VOICE = re.compile(r"\w+ must be a registered voice")
PAUSED_MODEL = re.compile(r"Stub process .*is not healthy|Failed to obtain the health mutex")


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

    async def input_names(self, model: str) -> set[str]: ...

    async def parameters(self, model: str) -> dict[str, str]:
        """Returns the `parameters` of the model's config."""

    async def close(self) -> None: ...


def triton_inputs(kind: Any, inputs: Tensors) -> list[Any]:
    return [
        kind(name, list(array.shape), np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
        for name, array in inputs.items()
    ]


def with_trace_context(headers: dict[str, str]) -> dict[str, str]:
    """Adds `traceparent` if the caller is inside an OpenTelemetry span, so that the server continues it."""
    context: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(context)
    return context | headers


def named_error(message: str, otherwise: type[IndexTTSError] = ServerError) -> IndexTTSError:
    """Picks the exception for a server's message, as a message is all that Triton passes on.

    The models' messages start with their status. Triton's own do not.
    """
    status, _, rest = message.partition(": ")
    if status not in BY_STATUS or status == ServerError.status:
        if message.removeprefix(f"{ServerError.status}: ").startswith("Request for unknown model"):
            return Unavailable(f"the server is stopping, or has other models: {message}")
        if message.endswith("Server not ready"):
            return Unavailable("the server is starting or stopping")
        if PAUSED_MODEL.search(message):
            return Unavailable("a model of the server has stopped answering")
    if status in BY_STATUS:
        return (UnknownVoice if UNKNOWN_VOICE.match(rest) else BY_STATUS[status])(rest)
    return otherwise(message)


def unreachable(url: str, cause: object) -> Unreachable:
    return Unreachable(f"no server answers at {url} ({cause})")
