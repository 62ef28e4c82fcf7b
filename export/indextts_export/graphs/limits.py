"""Chooses the limits that IndexTTS's graphs are built for.

They are written to the manifest, where the runtime reads them, so a repository is always served within the
limits that it was exported with. Like all of export's code, this file is part of the fingerprint.
"""

from indextts_runtime.manifest.specs import GraphLimits

GRAPH_LIMITS = GraphLimits(
    max_batch_size=8,
    max_batched_frames=2048,
    # BigVGAN's late stages hold 50 kB for each frame, many times over.
    max_vocoder_window=1024,
    max_beams=4,  # `beam_candidates` must list twice as many.
    max_duration_factor=2.0,
)
