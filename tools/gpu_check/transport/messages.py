"""Defines the messages that pass between the server and a model's process."""

from dataclasses import dataclass, field

from indextts_runtime.tensors import Tensors


@dataclass(frozen=True)
class Request:
    """A call to a model, from the server or from another model."""

    number: int  # The sender counts its requests, and the responses repeat the number.
    model: str
    request_id: str
    inputs: Tensors
    wanted: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Response:
    """An answer to a request. A stream has several, and the last is final."""

    number: int
    outputs: Tensors
    error: str = ""
    is_final: bool = True


@dataclass(frozen=True)
class Cancel:
    """Tells a model that the caller of a request has left."""

    number: int


@dataclass(frozen=True)
class Observation:
    """Tells the server of one change of a metric."""

    metric: str
    value: float


@dataclass(frozen=True)
class Ready:
    """Tells the server that a model has loaded, and which stand-ins it uses."""

    substitutions: list[str]


@dataclass(frozen=True)
class Stop:
    """Tells a model to unload."""


@dataclass(frozen=True)
class Stopped:
    """Tells the server that a model has unloaded, and its process's peak memory."""

    host_bytes: int
    gpu_bytes: int
