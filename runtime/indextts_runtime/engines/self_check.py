"""Compares an engine with what the torch network computed at export."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..manifest.specs import GraphSpec
from ..tensors import Tensors
from .interface import Device, Engine
from .kv_cache import KvCache


@dataclass(frozen=True)
class ReferenceCase:
    inputs: Tensors
    outputs: Tensors  # One with an extra first axis lists the answers of a near-tie, and each is right.

    @property
    def batch(self) -> int:
        return len(next(iter(self.inputs.values())))


def reference_cases_path(graph: Path) -> Path:
    return graph.with_suffix(".trials.npz")


def save_reference_cases(graph: Path, cases: list[ReferenceCase]) -> None:
    arrays = {
        f"{i}/{name}": array
        for i, case in enumerate(cases)
        for name, array in (case.inputs | case.outputs).items()
    }
    np.savez(reference_cases_path(graph), **arrays)


def load_reference_cases(graph: Path, spec: GraphSpec) -> list[ReferenceCase]:
    with np.load(reference_cases_path(graph)) as stored:

        def arrays(number: str, names: Iterable[str]) -> Tensors:
            return {name: stored[f"{number}/{name}"] for name in names if f"{number}/{name}" in stored}

        numbers = sorted({key.partition("/")[0] for key in stored}, key=int)
        return [
            ReferenceCase(arrays(number, spec.inputs), arrays(number, spec.outputs)) for number in numbers
        ]


def largest_error(
    device: Device, engine: Engine, spec: GraphSpec, cases: list[ReferenceCase], replay: bool = False
) -> float:
    """Relative L2, over all outputs. The trials run in order on one state, which starts as zeros."""
    cache = KvCache(device, spec, slots=max(case.batch for case in cases))
    errors = []
    for case in cases:
        bound = engine.with_state(cache.view(0, case.batch))
        actual = bound.run(case.inputs, replay)
        errors += [
            relative_error(device.to_host(actual[name]), array) for name, array in case.outputs.items()
        ]
    return float(np.max(errors))  # Unlike Python's max, this does not lose a NaN.


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    if actual.shape == expected.shape[1:]:
        nearest = np.abs(expected - actual).sum(-1, keepdims=True).argmin(0, keepdims=True)
        expected = np.take_along_axis(expected, nearest, 0)[0]
    if actual.shape != expected.shape:
        return np.inf
    if np.issubdtype(expected.dtype, np.integer):
        return float(np.mean(actual != expected))
    expected = expected.astype(np.float64)
    return float(np.linalg.norm(actual - expected) / (np.linalg.norm(expected) + 1e-30))


def what_to_try(engine: str, precision: str) -> str:
    """Advice for someone whose export has failed a check."""
    other = f"--engine {'onnxruntime' if engine == 'torch' else 'torch'}"
    return f"Export again with {other}{'' if precision == 'float32' else ', or with --precision float32'}."
