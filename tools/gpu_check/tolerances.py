"""How two results are compared, and how far apart they may be. The limits are export's."""

import numpy as np

from indextts_export.checks.tolerances import limits_of
from indextts_export.graphs.target import Target
from indextts_runtime.audio.features import MEL_WINDOW, mel_spectrogram
from indextts_runtime.engines.self_check import relative_error
from indextts_runtime.manifest.manifests import Manifest

SINGLE_STAGES = ("gpt_decoder", "bigvgan")  # The other models run chains of graphs.


def limit_for(manifest: Manifest, model: str | None = None) -> float:
    """The relative L2 limit for one model on given inputs, or with None for the whole chain.

    Export allows a graph more if its weights amplify float32's own rounding, and that holds here too.
    """
    limits = limits_of(Target(manifest.engine, manifest.precision))
    allowed = [graph.tolerance for graph in manifest.graphs.values() if model in (None, *graph.models)]
    return max(limits.graph if model in SINGLE_STAGES else limits.end_to_end, *allowed)


def spectrum_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """Chained audio is compared by its mel magnitudes, as a tiny change shifts a trained vocoder's phase."""
    if actual.shape != expected.shape:
        return np.inf
    padded = (np.pad(audio, (0, max(0, MEL_WINDOW - len(audio)))) for audio in (actual, expected))
    return relative_error(*(np.exp(mel_spectrogram(audio)) for audio in padded))
