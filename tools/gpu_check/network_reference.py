"""Repeats the models' calls on the float32 networks, as the reference for weights that have no recordings."""

from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from indextts_runtime.metrics import Metric
from indextts_runtime.models.bigvgan import BigVganModel
from indextts_runtime.models.conditioning_encoders import ConditioningEncodersModel
from indextts_runtime.models.s2mel import S2MelModel
from indextts_runtime.repository.parts import Repository
from indextts_runtime.tensors import Tensors


@dataclass
class Answer:
    """A `Reply` that keeps the answer to one call in a future."""

    job: str = "reference"  # With a job, the call counts as the server's own.
    outputs: Future[Tensors] = field(default_factory=Future)

    def finish(self, outputs: Tensors) -> bool:
        self.outputs.set_result(outputs)
        return True

    def fail(self, error: Exception) -> None:
        self.outputs.set_exception(error)


class NetworkModels:
    """The encoders, `s2mel` and `bigvgan` on the torch networks, on the CPU. It is also their `Host`."""

    def __init__(self, networks: Repository) -> None:
        self.repository = networks
        host: Any = self
        self._encoders = ConditioningEncodersModel(host)
        self._services: dict[str, Any] = {"s2mel": S2MelModel(host), "bigvgan": BigVganModel(host)}

    def record(self, metric: Metric, value: float, **labels: str) -> None:
        pass

    def infer(self, model: str, inputs: Tensors) -> Tensors:
        if model == "conditioning_encoders":
            return self._encoders(inputs)
        answer = Answer()
        self._services[model].accept(inputs, answer)
        return answer.outputs.result()

    def close(self) -> None:
        for service in self._services.values():
            service.close()
