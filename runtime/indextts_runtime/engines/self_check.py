"""Compares an engine's outputs with the reference cases that the torch network computed at export."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..manifest.specs import MAX, GraphSpec
from ..tensors import Tensors
from .interface import Device, Engine
from .kv_cache import open_cache


@dataclass(frozen=True)
class ReferenceCase:
    """Holds the inputs of one run of a graph, and the outputs that its torch network gave for them."""

    inputs: Tensors
    outputs: Tensors  # An output with an extra first axis lists the answers of a near-tie, and each is right.

    @property
    def batch(self) -> int:
        return len(next(iter(self.inputs.values())))

    def is_served_by(self, spec: GraphSpec) -> bool:
        return spec.profile_for({name: array.shape for name, array in self.inputs.items()}) is not None

    def with_batch(self, spec: GraphSpec, size: int) -> "ReferenceCase":
        """Cuts the batch, or repeats its rows. They are independent, so the outputs stay right."""
        if size == self.batch:
            return ReferenceCase(dict(self.inputs), self.outputs)
        rows = np.arange(size) % self.batch
        inputs = {
            name: x[rows] if spec.inputs[name][0] == spec.batch_axis else x for name, x in self.inputs.items()
        }
        return ReferenceCase(inputs, {name: x[rows] for name, x in self.outputs.items()})


def reference_cases_path(graph: Path) -> Path:
    return graph.with_suffix(".trials.npz")


def save_reference_cases(graph: Path, cases: list[ReferenceCase]) -> None:
    arrays = {
        f"{number}/{name}": array
        for number, case in enumerate(cases)
        for name, array in (case.inputs | case.outputs).items()
    }
    np.savez(reference_cases_path(graph), **arrays)


def load_reference_cases(graph: Path, spec: GraphSpec) -> list[ReferenceCase]:
    """Returns the cases, with their batches cut to the largest that `spec` allows."""
    most = max(profile[spec.batch_axis][MAX] for profile in spec.limits)
    with np.load(reference_cases_path(graph)) as stored:

        def arrays(number: str, names: Iterable[str]) -> Tensors:
            return {name: stored[f"{number}/{name}"] for name in names if f"{number}/{name}" in stored}

        numbers = sorted({key.partition("/")[0] for key in stored}, key=int)
        cases = [ReferenceCase(arrays(each, spec.inputs), arrays(each, spec.outputs)) for each in numbers]
    return [case.with_batch(spec, min(case.batch, most)) for case in cases]


class GraphChecker:
    """Decides whether an engine may run a graph. The check at first start has a stricter one."""

    def fault(self, device: Device, engine: Engine, path: Path, spec: GraphSpec) -> str:
        """Says how the engine fails the graph's reference cases, or returns "" if it passes."""
        cases = load_reference_cases(path, spec)
        # On a GPU the graph must also survive being captured. A CPU would only run it twice.
        for replay in {False, engine.replays and device.is_gpu}:
            error = largest_error(device, engine, spec, cases, replay)
            if not error <= spec.tolerance:
                return f"it is {error:.1e} from the outputs stored at export, and may be {spec.tolerance:.1e}"
        return ""

    def begin_trial(self, failure: Path) -> None:
        """Is called before a fused form is built. `failure` is the file that would rule that form out."""

    def end_trial(self, passed: bool) -> None:
        """Is called once that form has been judged."""


def largest_error(
    device: Device, engine: Engine, spec: GraphSpec, cases: list[ReferenceCase], replay: bool = False
) -> float:
    """Returns the largest relative error of any output. The cases run in order on one KV cache of zeros."""
    cache = None
    if spec.state:
        longest = max(len(case.inputs["span"]) for case in cases)
        cache = open_cache(device, spec, max(case.batch for case in cases), longest)
    errors = []
    for case in cases:
        actual = (cache.bind(engine, 0, case.batch) if cache else engine).run(case.inputs, replay)
        for name, expected in case.outputs.items():
            errors.append(relative_error(device.to_host(actual[name]), expected))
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
