"""Describes the graphs in which IndexTTS-2 and IndexTTS-2.5 differ."""

from dataclasses import dataclass
from functools import partial

from ...checkpoint import names
from ...checkpoint.reader import Checkpoint
from ...checkpoint.weights import Table, load
from ...networks.codec import LatentCodeDecoder, QuantizerNearTies, ReferenceQuantizer, UpsamplingCodeDecoder
from ...networks.conditioner import Conditioner, StyleLatent
from ..graph import Axis, Graph, floats, integers
from .common import BATCH, CLIP_FRAMES, ENCODERS, S2MEL


@dataclass(frozen=True)
class Variant:
    """Holds the graphs that are a version's own, and what the other graphs and the runtime must know."""

    graphs: list[Graph]
    prompt_names: Table  # This names the prompt embedder's tensors in the checkpoint.
    speaker_latents: int  # The prompt starts with this many.
    frames_per_code: int
    needs_latents: bool  # This says whether the code decoder also reads the talker's latents.


def version_2_0(source: Checkpoint) -> Variant:
    speaker = load(partial(Conditioner, source.speaker_size), (source.gpt, names.SPEAKER_CONDITIONER))
    quantizer = load(partial(ReferenceQuantizer, source.codec_size), (source.codec, names.CODEC))
    decoder = load(
        partial(LatentCodeDecoder, source.codec_size, source.latent_widths),
        (source.codec, names.CODEC),
        (source.s2mel, names.LATENT_PROJECTION),
    )
    features = {"w2v_features": floats(BATCH, CLIP_FRAMES, source.w2v_size.width)}
    codes = {
        "codes": integers(0, source.codec_size.codes, BATCH, _codes_axis(source)),
        "latents": floats(BATCH, _codes_axis(source), source.gpt_size.width),
    }
    graphs = [
        Graph("speaker_latents", ENCODERS, speaker, features, ["speaker_latents"]),
        Graph(
            "quantizer",
            ENCODERS,
            quantizer,
            features,
            ["codes", "semantic"],
            always_float32=True,
            near_ties=QuantizerNearTies(quantizer),
        ),
        Graph("code_decoder", S2MEL, decoder, codes, ["semantic"]),
    ]
    return Variant(
        graphs,
        names.PROMPT_WITH_SPEEDS,
        speaker_latents=source.speaker_size.latents,
        frames_per_code=1,
        needs_latents=True,
    )


def version_2_5(source: Checkpoint) -> Variant:
    style_latent = partial(StyleLatent, source.style_width, source.gpt_size.width)
    speaker = load(style_latent, (source.gpt, names.STYLE_LATENT))
    decoder = load(partial(UpsamplingCodeDecoder, source.codec_size), (source.codec, names.CODEC))
    style = {"style": floats(BATCH, source.style_width)}
    codes = {"codes": integers(0, source.codec_size.codes, BATCH, _codes_axis(source))}
    graphs = [
        Graph("speaker_latents", ENCODERS, speaker, style, ["speaker_latents"], always_float32=True),
        Graph("code_decoder", S2MEL, decoder, codes, ["semantic"]),
    ]
    return Variant(
        graphs, names.PROMPT_WITH_LANGUAGES, speaker_latents=1, frames_per_code=2, needs_latents=False
    )


def _codes_axis(source: Checkpoint) -> Axis:
    return Axis("codes", examples=(9, 1, 14), limits=(1, 125, source.max_codes))


VARIANTS = {"2.0": version_2_0, "2.5": version_2_5}
