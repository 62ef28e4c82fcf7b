"""What a model is given by the server, and the forms that a model can take."""

from collections.abc import Callable
from typing import Literal, Protocol

from ..repository import Repository
from ..tensors import Tensors


class Host(Protocol):
    """The server, as one model sees it. `job` ties an inner call to the request that caused it."""

    repository: Repository

    def call(self, model: str, job: str, inputs: Tensors) -> Tensors: ...

    def metric(
        self, kind: Literal["COUNTER", "GAUGE"], name: str, description: str
    ) -> Callable[[float], None]:
        """Returns a function that adds to the metric."""


class Reply(Protocol):
    """Answers one request, from any thread. Exactly one call of `finish` or `fail` ends it."""

    job: str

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
