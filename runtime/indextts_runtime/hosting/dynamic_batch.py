"""Runs a batch of requests as rows, so that one request's fault stays its own."""

from itertools import islice
from typing import Generic

import numpy as np

from .. import metrics
from ..errors import InvalidInput, Unavailable
from ..gate import AdmissionGate
from ..tensors import Tensors
from .interfaces import DynamicBatchModel, Host, Row


class DynamicBatchRunner(Generic[Row]):
    def __init__(self, host: Host, model: DynamicBatchModel[Row]) -> None:
        self._host, self._model, self._gate = host, model, AdmissionGate()

    def answer(self, calls: list[tuple[Tensors, set[str]]]) -> list[Tensors | Exception]:
        """Each call is a request's inputs, and the outputs that it wants."""
        if closure := self._gate.closure():
            return [Unavailable(closure.value)] * len(calls)
        self._host.record(metrics.PENDING, len(calls))  # A server that drains waits for these.
        requests = [self._read(*call) for call in calls]
        answers = iter(self._run([rows for rows in requests if isinstance(rows, list)]))
        self._host.record(metrics.PENDING, 0)
        return [next(answers) if isinstance(rows, list) else rows for rows in requests]

    def _read(self, inputs: Tensors, wanted: set[str]) -> list[Row] | Exception:
        rows = [dict(zip(inputs, row, strict=True)) for row in zip(*inputs.values(), strict=False)]
        try:
            return [self._model.read(row, wanted) for row in rows] or InvalidInput("the batch is empty")
        except Exception as error:
            return error

    def _run(self, requests: list[list[Row]]) -> list[Tensors | Exception]:
        try:
            outputs = iter(self._model.run([row for rows in requests for row in rows]))
        except Exception as error:
            # Alone, only the one at fault fails.
            return [error] if len(requests) == 1 else [self._run([rows])[0] for rows in requests]
        return [_stack(list(islice(outputs, len(rows)))) for rows in requests]


def _stack(rows: list[Tensors]) -> Tensors:
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}
