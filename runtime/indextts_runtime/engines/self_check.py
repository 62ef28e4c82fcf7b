"""Compares an engine's outputs with the reference cases that the torch network computed at export."""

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
    """Holds the inputs of one run of a graph, and the outputs that its torch network gave for them."""

    inputs: Tensors
    outputs: Tensors  # An output with an extra first axis lists the answers of a near-tie, and each is right.

    @property
    def batch(self) -> int:
        return len(next(iter(self.inputs.values())))


def reference_cases_path(graph: Path) -> Path:
    return graph.with_suffix(".trials.npz")  # Exported repositories have files of this name.


def save_reference_cases(graph: Path, cases: list[ReferenceCase]) -> None:
    arrays = {
        f"{number}/{name}": array
        for number, case in enumerate(cases)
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
    """Returns the largest relative error of any output. The cases run in order on one KV cache of zeros."""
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
    """Returns the relative L2 error, or for integers the fraction that differ. A wrong shape is infinite."""
    if actual.shape == expected.shape[1:]:  # There are several right answers, so the nearest one counts.
        nearest = np.abs(expected - actual).sum(-1, keepdims=True).argmin(0, keepdims=True)
        expected = np.take_along_axis(expected, nearest, 0)[0]
    if actual.shape != expected.shape:
        return np.inf
    if np.issubdtype(expected.dtype, np.integer):
        return float(np.mean(actual != expected))
    expected = expected.astype(np.float64)
    return float(np.linalg.norm(actual - expected) / (np.linalg.norm(expected) + 1e-30))


def what_to_try(engine: str, precision: str) -> str:
    """Returns advice for someone whose export has failed a check."""
    other_engine = "onnxruntime" if engine == "torch" else "torch"
    if precision == "float32":
        return f"Export again with --engine {other_engine}."
    return f"Export again with --engine {other_engine}, or with --precision float32."
