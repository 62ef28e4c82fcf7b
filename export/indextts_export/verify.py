"""Checks an exported graph against its torch module, at shapes other than the traced ones."""

import numpy as np
import torch

from indextts_runtime.engine import Engine

from .errors import ExportError
from .graph import Graph

TOLERANCE = 2e-4  # Relative L2. Rounding gives about 1e-6, and a wrong shape or operator 1e-2 or more.


def verify(graph: Graph, engine: Engine) -> float:
    """Returns the largest error found."""
    worst = 0.0
    for index in (1, 2):
        example = graph.example(index)
        inputs = {name: tensor.numpy().copy() for name, tensor in example.items()}
        state = {name: inputs.pop(name) for name in graph.state}
        actual = engine.with_state(state).run(inputs) | state
        with torch.inference_mode():
            result = graph.network(*example.values())
        outputs = result if isinstance(result, tuple) else (result,)
        for name, expected in zip([*graph.outputs, *graph.state], outputs, strict=True):
            error = relative_error(actual[name], expected.numpy())
            if not error <= TOLERANCE:
                cause = (
                    "the weights give NaN or infinity" if np.isnan(error) else f"relative error {error:.1e}"
                )
                raise ExportError(f"graph '{graph.name}' fails its check on output '{name}': {cause}")
            worst = max(worst, error)
    return worst


def relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    if actual.shape != expected.shape:
        return np.inf
    if np.issubdtype(expected.dtype, np.integer):
        return float(np.mean(actual != expected))
    difference = np.linalg.norm(actual.astype(np.float64) - expected)
    return float(difference / (np.linalg.norm(expected.astype(np.float64)) + 1e-30))
