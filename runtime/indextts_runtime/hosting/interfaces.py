"""What a model is given by the server, and the forms that a model can take."""

from typing import Protocol, TypeVar

from ..metrics import Metric
from ..repository.parts import Companion, Repository
from ..tensors import Tensors

Row = TypeVar("Row")


class Host(Protocol):
    """The server, as one model sees it. `job` ties an inner call to the request that caused it."""

    @property
    def repository(self) -> Repository: ...

    @property
    def companion(self) -> Companion:
        """In place of `repository`, for a model that is no part of IndexTTS."""

    def call(self, model: str, job: str, inputs: Tensors) -> Tensors: ...

    def record(self, metric: Metric, value: float, **labels: str) -> None:
        """Adds to a counter, sets a gauge, or gives a histogram one observation."""


class Reply(Protocol):
    """Answers one request, from any thread. `finish` or `fail` ends it, and later calls do nothing."""

    job: str  # Empty unless the caller is one of our models, so that no stray call can name a job.

    def send(self, outputs: Tensors) -> None:
        """One answer of several, from a decoupled model."""

    def finish(self, outputs: Tensors) -> None: ...

    def fail(self, error: Exception) -> None: ...

    def is_cancelled(self) -> bool: ...


class Step(Protocol):
    """A model that answers each request before it looks at the next."""

    def __call__(self, inputs: Tensors) -> Tensors: ...


class Service(Protocol):
    """A model that works on many requests at once, on its own threads."""

    def accept(self, inputs: Tensors, reply: Reply) -> None: ...

    def close(self) -> None: ...


class DynamicBatchModel(Protocol[Row]):
    """A model that Triton batches. It sees the rows of all requests, without their batch axis."""

    def read(self, inputs: Tensors, wanted: set[str]) -> Row:
        """Checks one row. `wanted` names the outputs that its request asks for."""

    def run(self, rows: list[Row]) -> list[Tensors]: ...
