"""Runs the calls that Triton's dynamic batcher has gathered, so that one call's fault stays its own."""

from itertools import islice
from typing import Generic

import numpy as np

from .. import metrics
from ..errors import InvalidInput, Unavailable
from ..gate import AdmissionGate
from ..tensors import Tensors
from .interfaces import DynamicBatchModel, Host, Row


class DynamicBatchRunner(Generic[Row]):
    """Splits calls into rows, runs all rows together, and gives each call its own outputs or its error."""

    def __init__(self, host: Host, model: DynamicBatchModel[Row]) -> None:
        self._host, self._model = host, model
        self._gate = AdmissionGate()

    def answer(self, calls: list[tuple[Tensors, set[str]]]) -> list[Tensors | Exception]:
        """Answers a batch of calls, each given as its inputs and the names of the outputs that it wants."""
        if reason := self._gate.closed_reason():
            return [Unavailable(reason.value)] * len(calls)
        self._host.record(metrics.PENDING, len(calls))  # A server that drains waits for these.
        rows_or_errors = [self._read(inputs, wanted) for inputs, wanted in calls]
        answers = iter(self._run([rows for rows in rows_or_errors if not isinstance(rows, Exception)]))
        self._host.record(metrics.PENDING, 0)
        return [each if isinstance(each, Exception) else next(answers) for each in rows_or_errors]

    def _read(self, inputs: Tensors, wanted: set[str]) -> list[Row] | Exception:
        rows = [dict(zip(inputs, row, strict=True)) for row in zip(*inputs.values(), strict=False)]
        if not rows:
            return InvalidInput("", "the batch is empty")
        try:
            return [self._model.read(row, wanted) for row in rows]
        except Exception as error:
            return error

    def _run(self, calls: list[list[Row]]) -> list[Tensors | Exception]:
        try:
            outputs = iter(self._model.run([row for rows in calls for row in rows]))
        except Exception as error:
            if len(calls) == 1:
                return [error]
            # Each call is run again alone, so that only the one at fault fails.
            return [self._run([rows])[0] for rows in calls]
        return [_stack(list(islice(outputs, len(rows)))) for rows in calls]


def _stack(rows: list[Tensors]) -> Tensors:
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}
