"""Compares an engine with what the torch network computed at export."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..kv_cache import KvCache
from ..manifest import GraphFacts
from ..tensors import Tensors
from .base import Device, Engine


@dataclass(frozen=True)
class Trial:
    inputs: Tensors
    outputs: Tensors  # One with an extra first axis lists the answers of a near-tie, and each is right.

    @property
    def batch(self) -> int:
        return len(next(iter(self.inputs.values())))


def trials_path(graph: Path) -> Path:
    return graph.with_suffix(".trials.npz")


def save_trials(graph: Path, trials: list[Trial]) -> None:
    arrays = {
        f"{i}/{name}": array
        for i, trial in enumerate(trials)
        for name, array in (trial.inputs | trial.outputs).items()
    }
    np.savez(trials_path(graph), **arrays)


def load_trials(graph: Path, facts: GraphFacts) -> list[Trial]:
    with np.load(trials_path(graph)) as stored:

        def arrays(number: str, names: Iterable[str]) -> Tensors:
            return {name: stored[f"{number}/{name}"] for name in names if f"{number}/{name}" in stored}

        numbers = sorted({key.partition("/")[0] for key in stored}, key=int)
        return [Trial(arrays(number, facts.inputs), arrays(number, facts.outputs)) for number in numbers]


def largest_error(
    device: Device, engine: Engine, facts: GraphFacts, trials: list[Trial], replay: bool = False
) -> float:
    """Relative L2, over all outputs. The trials run in order on one state, which starts as zeros."""
    cache = KvCache(device, facts, slots=max(trial.batch for trial in trials))
    errors = []
    for trial in trials:
        bound = engine.with_state(cache.view(0, trial.batch))
        actual = bound.run(trial.inputs, replay)
        errors += [
            relative_error(device.to_host(actual[name]), array) for name, array in trial.outputs.items()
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
