"""Declares what a model is given by the server, and the three forms that a model can take.

The `triton` folder implements `Host` and `Reply`, so no model imports Triton itself.
"""

from typing import Any, Protocol, TypeVar

from ..metrics import Metric
from ..repository.parts import OptionalPart, Repository
from ..tensors import Tensors
from ..tracing import RequestTrace

Row = TypeVar("Row")


class Host(Protocol):
    """The host is the server, as one model sees it."""

    @property
    def repository(self) -> Repository: ...

    @property
    def optional_part(self) -> OptionalPart:
        """A model that is no part of IndexTTS uses this in place of `repository`."""

    def call(self, model: str, job: str, inputs: Tensors) -> Tensors:
        """Calls an inner model through BLS. `job` is the id of the request that the call works for."""

    def enable_tracing(self) -> None:
        """Connects to the OpenTelemetry collector, if there is one. Only an entry model does this."""

    def trace(self, headers: dict[str, str]) -> RequestTrace:
        """Begins a request's trace, as a part of the one that `headers` name."""

    def record(self, metric: Metric, value: float, **labels: str) -> None:
        """Adds to a counter, sets a gauge, or gives a histogram one observation."""


class Reply(Protocol):
    """Answers one call, from any thread. `finish` or `fail` ends it, and anything later does nothing."""

    # It is empty unless the caller is one of our own models, so that no outside call can name a job.
    job: str
    trace_headers: dict[str, str]
    parameters: dict[str, Any]  # These are the request parameters of a call from outside.

    def send(self, outputs: Tensors) -> None:
        """Sends one of a decoupled model's several answers."""

    def finish(self, outputs: Tensors) -> bool:
        """Returns False if the answer was too large to send. The caller has then been given an error."""

    def fail(self, error: Exception) -> None: ...

    def is_cancelled(self) -> bool: ...


class SequentialModel(Protocol):
    """Such a model answers each call before it looks at the next."""

    def __call__(self, inputs: Tensors) -> Tensors: ...


class ConcurrentModel(Protocol):
    """Such a model works on many calls at once, and answers them from its own threads."""

    def accept(self, inputs: Tensors, reply: Reply) -> None: ...

    def close(self) -> None: ...


class DynamicBatchModel(Protocol[Row]):
    """Such a model gets its batches from Triton. It sees the rows of all calls, without their batch axis."""

    def read(self, inputs: Tensors, wanted: set[str]) -> Row:
        """Checks one row. `wanted` names the outputs that its call asks for."""

    def run(self, rows: list[Row]) -> list[Tensors]: ...
