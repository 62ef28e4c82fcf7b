"""Gives the aligner the sample voice to listen to, so that export can judge it on real activations."""

from pathlib import Path

from indextts_runtime.aligner.layout import VOCABULARY
from indextts_runtime.audio.features import SAMPLE_RATE
from indextts_runtime.tensors import Tensors

from .rehearsal import read_sample_voice

# The sample voice says each of these by that many seconds.
SAMPLE_SPEECH = {
    2.4: "Hello and welcome. This is a sample voice",
    1.2: "Hello and welcome.",
    0.6: "Hello and",
}


def rehearse_aligner(models: Path, root: Path, bands: int) -> list[Tensors]:
    """Returns real inputs, on which the number format is chosen and every engine is checked."""
    # These are imported here, because the GPU check may have no tokenizers.
    from indextts_runtime.aligner.listener import Alignment, graph_inputs
    from indextts_runtime.aligner.script import Vocabulary

    vocabulary = Vocabulary(root / VOCABULARY)
    audio = read_sample_voice(models)
    longest, *others = (
        Alignment(vocabulary, bands, audio[: int(seconds * SAMPLE_RATE)], text, "en").window
        for seconds, text in SAMPLE_SPEECH.items()
    )
    return [graph_inputs([longest]), graph_inputs(others)]
