"""What the server and a model's process say to each other."""

from dataclasses import dataclass, field

from indextts_runtime.tensors import Tensors


@dataclass(frozen=True)
class Request:
    number: int  # The sender's own count, which the responses repeat.
    model: str
    request_id: str
    inputs: Tensors
    wanted: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Response:
    number: int
    outputs: Tensors
    error: str = ""
    is_final: bool = True


@dataclass(frozen=True)
class Cancel:
    number: int


@dataclass(frozen=True)
class Observation:
    """One change of a metric."""

    metric: str
    value: float


@dataclass(frozen=True)
class Ready:
    substitutions: list[str]


@dataclass(frozen=True)
class Stop:
    pass


@dataclass(frozen=True)
class Stopped:
    """The process's peak memory, in bytes."""

    host_bytes: int
    gpu_bytes: int
