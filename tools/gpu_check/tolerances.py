"""Says how two results are compared, and how far apart they may be. The limits are those of export."""

import numpy as np

from indextts_export.checks.tolerances import tolerances_of
from indextts_export.graphs.target import Target
from indextts_runtime.audio.features import MEL_WINDOW, mel_spectrogram
from indextts_runtime.engines.self_check import relative_error
from indextts_runtime.manifest.manifests import Manifest

SINGLE_STAGES = ("gpt_decoder", "bigvgan")  # The other models run chains of graphs.


def limit_for(manifest: Manifest, model: str | None = None) -> float:
    """Returns the relative L2 limit for one model on given inputs, or with None for the whole chain.

    Export allows a graph more if its weights amplify float32's own rounding, and that holds here too.
    """
    limits = tolerances_of(Target(manifest.engine, manifest.precision))
    allowed = [graph.tolerance for graph in manifest.graphs.values() if model in (None, *graph.models)]
    usual = limits.graph if model in SINGLE_STAGES else limits.end_to_end
    return max(usual, *allowed)


def spectrum_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """Compares audio by its mel magnitudes, because a tiny change shifts a trained vocoder's phase."""
    if actual.shape != expected.shape:
        return np.inf
    return relative_error(_mel_magnitudes(actual), _mel_magnitudes(expected))


def _mel_magnitudes(audio: np.ndarray) -> np.ndarray:
    at_least_one_window = np.pad(audio, (0, max(0, MEL_WINDOW - len(audio))))
    return np.exp(mel_spectrogram(at_least_one_window))
