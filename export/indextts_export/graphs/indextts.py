"""The graphs of an IndexTTS checkpoint, and how they differ between the two versions."""

from dataclasses import dataclass
from functools import partial

import torch

from indextts_runtime.acoustic.timing import most_frames
from indextts_runtime.audio.features import BANDS

from ..checkpoint import names
from ..checkpoint.reader import Checkpoint
from ..checkpoint.weights import Table, load
from ..networks.bigvgan import BigVgan
from ..networks.campplus import CamPlus
from ..networks.codec import LatentCodeDecoder, QuantizerNearTies, ReferenceQuantizer, UpsamplingCodeDecoder
from ..networks.conditioner import Conditioner, EmotionEncoder, StyleLatent
from ..networks.flow import FlowContext, FlowStep
from ..networks.gpt import CodeEmbedder, Gpt, PromptEmbedder
from ..networks.regulator import LengthRegulator
from ..networks.sampler import BeamCandidates, Sampler
from ..networks.w2v_bert import SemanticEncoder
from .graph import Axis, Graph, Input, between, flags, floats, integers
from .limits import GRAPH_LIMITS

ENCODERS, DECODER, S2MEL, VOCODER = ["conditioning_encoders"], ["gpt_decoder"], ["s2mel"], ["bigvgan"]
MAX_SEQUENCES = 64

# The decoder, the flow step and the vocoder are served in batches. Clips last 1 to 15 s, and usually 5.
BATCH = Axis("batch", (2, 1, 3), (1, 1, 1))
REQUESTS = Axis("requests", (2, 1, 3), (1, 1, GRAPH_LIMITS.max_batch_size))
SEQUENCES = Axis("sequences", (3, 1, 2), (1, 8, MAX_SEQUENCES))
CLIP = Axis("clip_frames", (60, 49, 83), (49, 249, 750))
FBANK = Axis("fbank_frames", (430, 98, 251), (98, 498, 1500))
PROMPT = Axis("prompt_frames", (90, 86, 101), (86, 430, 1292))
BRANCHES = Axis("branches", (3, 2, 1), (1, 2, 2))
WINDOW = Axis("frames", (11, 5, 1), (1, 430, GRAPH_LIMITS.max_vocoder_window))


@dataclass(frozen=True)
class Variant:
    """The parts in which the versions differ, and what the runtime has to know about them."""

    graphs: list[Graph]
    prompt_names: Table
    speaker_rows: int
    frames_per_code: int
    needs_latents: bool


def _codes_axis(source: Checkpoint) -> Axis:
    return Axis("codes", (9, 1, 14), (1, 125, source.max_codes))


def version_2_0(source: Checkpoint) -> Variant:
    speaker = load(partial(Conditioner, source.speaker_size), (source.gpt, names.SPEAKER_CONDITIONER))
    quantizer = load(partial(ReferenceQuantizer, source.codec_size), (source.codec, names.CODEC))
    decoder = load(
        partial(LatentCodeDecoder, source.codec_size, source.latent_widths),
        (source.codec, names.CODEC),
        (source.s2mel, names.LATENT_PROJECTION),
    )
    features = {"w2v_features": floats(BATCH, CLIP, source.w2v_size.width)}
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
    rows = source.speaker_size.latents
    return Variant(graphs, names.PROMPT_WITH_SPEEDS, speaker_rows=rows, frames_per_code=1, needs_latents=True)


def version_2_5(source: Checkpoint) -> Variant:
    speaker = load(
        partial(StyleLatent, source.style_width, source.gpt_size.width), (source.gpt, names.STYLE_LATENT)
    )
    decoder = load(partial(UpsamplingCodeDecoder, source.codec_size), (source.codec, names.CODEC))
    style = {"style": floats(BATCH, source.style_width)}
    codes = {"codes": integers(0, source.codec_size.codes, BATCH, _codes_axis(source))}
    graphs = [
        Graph("speaker_latents", ENCODERS, speaker, style, ["speaker_latents"], always_float32=True),
        Graph("code_decoder", S2MEL, decoder, codes, ["semantic"]),
    ]
    return Variant(
        graphs, names.PROMPT_WITH_LANGUAGES, speaker_rows=1, frames_per_code=2, needs_latents=False
    )


VARIANTS = {"2.0": version_2_0, "2.5": version_2_5}


def semantic_graph(source: Checkpoint) -> Graph:
    semantic = load(
        partial(SemanticEncoder, source.w2v_size),
        (source.w2v, names.W2V_BERT),
        (source.w2v_statistics, names.W2V_STATISTICS),
    )
    frames = {"w2v_input": floats(BATCH, CLIP, source.w2v_size.input), "w2v_mask": flags(0.95, BATCH, CLIP)}
    return Graph("semantic_encoder", ENCODERS, semantic, frames, ["w2v_features"])


def voice_graphs(source: Checkpoint) -> list[Graph]:
    style = load(partial(CamPlus, source.campplus_size), (source.campplus, names.CAMPPLUS))
    emotion = load(
        partial(EmotionEncoder, source.emotion_size, source.gpt_size.width),
        (source.gpt, names.EMOTION_ENCODER),
    )
    features = {"w2v_features": floats(BATCH, CLIP, source.w2v_size.width)}
    fbank = {"fbank": floats(BATCH, FBANK, BANDS)}
    return [
        semantic_graph(source),
        Graph("style_encoder", ENCODERS, style, fbank, ["style"], always_float32=True),
        Graph("emotion_encoder", ENCODERS, emotion, features, ["emotion"]),
    ]


def _longest_prompt(source: Checkpoint, variant: Variant) -> int:
    """The speaker, two speed rows, the text between its marks, and the start code."""
    return variant.speaker_rows + 2 + source.gpt_size.text_positions + 1


def cache_capacity(source: Checkpoint, variant: Variant) -> int:
    """Rounded up so that every slot starts on the 256-byte boundary that TensorRT requires."""
    return -(-(_longest_prompt(source, variant) + source.max_codes) // 64) * 64


def gpt_graph(source: Checkpoint, variant: Variant) -> Graph:
    size, capacity = source.gpt_size, cache_capacity(source, variant)
    # The checks are a prompt, and then a step for that sequence and for another that starts beside it.
    rows = Axis("rows", (5, 9, 1), (1, 1, 1))
    span = Axis("span", (7, 9, 10), (1, 512, capacity))
    lengths = {3: [7, 6, 5], 1: [9], 2: [10, 1]}
    inputs = {
        "rows": floats(SEQUENCES, rows, size.width),
        "lengths": Input((SEQUENCES,), lambda shape, _: torch.tensor(lengths[shape[0]], dtype=torch.int32)),
        "span": Input((span,), lambda shape, _: torch.arange(shape[0], dtype=torch.int32)),
    }
    slots = (SEQUENCES, size.heads, capacity, size.width // size.heads)
    cache = {f"{kind}_{layer}": slots for layer in range(size.layers) for kind in ("keys", "values")}
    prompt = (2, 48, _longest_prompt(source, variant))
    prefill = {"sequences": (1, 1, 1), "rows": prompt, "span": prompt}
    gpt = load(partial(Gpt, size), (source.gpt, names.GPT))
    return Graph(
        "gpt", DECODER, gpt, inputs, ["logits", "latent"], cache, profiles=({}, prefill), replay="always"
    )


def _choice(codes: int, rows: Axis) -> dict[str, Input]:
    return {
        "logits": floats(rows, codes),
        "seen": flags(0.1, rows, codes),
        "repetition_penalty": between(1, 10, rows),
        "temperature": between(0.5, 1.5, rows),
        "top_k": integers(5, 50, rows),
        "top_p": between(0.5, 1, rows),
    }


def sampler_graph(models: list[str], allowed: torch.Tensor, rows: Axis) -> Graph:
    inputs = _choice(len(allowed), rows) | {"draw": between(0, 1, rows)}
    sampler = Sampler(allowed).eval()
    return Graph("sampler", models, sampler, inputs, ["code"], always_float32=True, replay="always")


def talker_graphs(source: Checkpoint, variant: Variant) -> list[Graph]:
    size = source.gpt_size
    prompt = {
        "speaker_latents": floats(BATCH, variant.speaker_rows, size.width),
        "emotion": floats(BATCH, size.width),
        "text_ids": integers(
            0, size.text_ids, BATCH, Axis("text_ids", (7, 2, 12), (2, 40, size.text_positions))
        ),
        "language": integers(0, size.languages, BATCH),
    }
    code = {
        "code": integers(0, size.codes, SEQUENCES),
        "position": integers(0, size.code_positions, SEQUENCES),
    }
    noise = {"noise": floats(SEQUENCES, size.codes), "top_p": between(0.99, 1.01, SEQUENCES)}
    noise["top_k"] = integers(20, 50, SEQUENCES)  # So that the checks keep a full list of candidates.
    # The start code, like any other outside the codebook, has no sound.
    ids = torch.arange(size.codes)
    allowed = (ids < source.codec_size.codes) & (ids != source.start_code) | (ids == source.stop_code)
    prompt_embedder = load(partial(PromptEmbedder, size), (source.gpt, variant.prompt_names))
    code_embedder = load(partial(CodeEmbedder, size), (source.gpt, names.CODE_EMBEDDER))
    return [
        Graph("prompt_embedder", DECODER, prompt_embedder, prompt, ["rows"]),
        Graph("code_embedder", DECODER, code_embedder, code, ["rows"], replay="always"),
        gpt_graph(source, variant),
        sampler_graph(DECODER, allowed, SEQUENCES),
        Graph(
            "beam_candidates",
            DECODER,
            BeamCandidates(allowed, GRAPH_LIMITS.max_beams).eval(),
            _choice(size.codes, SEQUENCES) | noise,
            ["codes", "scores", "keys"],
            always_float32=True,
        ),
    ]


def s2mel_graphs(source: Checkpoint, variant: Variant) -> list[Graph]:
    flow, layers, features = source.flow_size, source.regulator_layers, source.w2v_size.width
    most_semantic = max(source.max_codes * variant.frames_per_code, CLIP.limits[2])
    longest = most_frames(most_semantic, GRAPH_LIMITS.max_duration_factor)
    semantic = Axis("semantic_frames", (9, 4, 14), (1, 250, most_semantic))
    frames = Axis("frames", (11, 6, 1), (1, 430, longest))
    total = Axis("total_frames", (101, 92, 102), (87, 860, PROMPT.limits[2] + longest))
    stretch = {"semantic": floats(BATCH, semantic, features), "sources": integers(0, 4, BATCH, frames)}
    conditions = {
        "prompt_mel": floats(BATCH, PROMPT, BANDS),
        "prompt_condition": floats(BATCH, PROMPT, flow.condition),
        "condition": floats(BATCH, frames, flow.condition),
        "style": floats(BATCH, flow.style),
    }
    state = {
        "mel": floats(REQUESTS, frames, BANDS),
        "context": floats(REQUESTS, BRANCHES, total, flow.width),
        "time": between(0, 1, REQUESTS),
        "weights": floats(REQUESTS, BRANCHES),
        "padding": Input((REQUESTS,), lambda shape, _: 20 * torch.arange(shape[0], dtype=torch.int32)),
    }
    alone = {"requests": (1, 1, 1)}
    batched = {
        "requests": (1, 4, GRAPH_LIMITS.max_batch_size),
        "frames": (1, 256, GRAPH_LIMITS.max_batched_frames),
        "total_frames": (87, 768, GRAPH_LIMITS.max_batched_frames),
    }
    regulator = load(
        partial(LengthRegulator, features, flow.condition, layers), (source.s2mel, names.regulator(layers))
    )
    context = load(partial(FlowContext, flow), (source.s2mel, names.FLOW_CONTEXT))
    step = load(partial(FlowStep, flow), (source.s2mel, names.FLOW_STEP))
    return [
        Graph("length_regulator", S2MEL + ENCODERS, regulator, stretch, ["condition"], always_float32=True),
        Graph("flow_context", S2MEL, context, conditions, ["context"], always_float32=True),
        Graph(
            "flow_step",
            S2MEL,
            step,
            state,
            ["next_mel", "velocity"],
            profiles=(alone, batched),
            convolves_much=True,
            replay="in torch",
        ),
    ]


def vocoder_graph(source: Checkpoint) -> Graph:
    table = names.bigvgan(len(source.bigvgan_size.block_kernels))
    vocoder = load(partial(BigVgan, source.bigvgan_size), (source.bigvgan, table))
    mel = {"mel": between(-9, 0, REQUESTS, WINDOW, BANDS)}
    return Graph("bigvgan", VOCODER, vocoder, mel, ["audio"], convolves_much=True, replay="in torch")


def load_graphs(source: Checkpoint) -> tuple[list[Graph], Variant]:
    """Loads every network, so that a bad tensor is refused before any slow work starts."""
    variant = VARIANTS[source.version](source)
    graphs = [
        *voice_graphs(source),
        *variant.graphs,
        *talker_graphs(source, variant),
        *s2mel_graphs(source, variant),
        vocoder_graph(source),
    ]
    return graphs, variant
