"""The graphs of an IndexTTS checkpoint. This is the one place that tells the two versions apart."""

from dataclasses import dataclass
from functools import partial

import torch

from indextts_runtime.audio.features import BANDS
from indextts_runtime.kv_cache import cache_names

from . import names
from .checkpoint import Checkpoint
from .graph import Axis, Graph, Input, between, flags, floats, integers
from .networks.bigvgan import BigVgan
from .networks.campplus import CamPlus
from .networks.codec import LatentCodeDecoder, ReferenceQuantizer, UpsamplingCodeDecoder
from .networks.conditioner import Conditioner, EmotionEncoder, StyleLatent
from .networks.flow import FlowContext, FlowStep
from .networks.gpt import CodeEmbedder, Gpt, PromptEmbedder
from .networks.regulator import LengthRegulator
from .networks.sampler import Sampler
from .networks.w2v_bert import SemanticEncoder
from .weights import Table, load

BATCH = Axis("batch", (2, 1, 3))
CLIP = Axis("clip_frames", (60, 49, 83))
FBANK = Axis("fbank_frames", (430, 98, 251))
TEXT = Axis("text_ids", (7, 2, 12))
ROWS = Axis("rows", (5, 9, 1))
CAPACITY = Axis("capacity", (16, 9, 24))
# By batch size. The checks are a prompt that fills its cache, and a step of sequences of unequal length.
LENGTHS = {2: [5, 5], 1: [9], 3: [24, 2, 13]}
CODES = Axis("codes", (9, 1, 14))
SEMANTIC = Axis("semantic_frames", (9, 4, 14))
FRAMES = Axis("frames", (11, 1, 6))
PROMPT = Axis("prompt_frames", (90, 86, 101))
TOTAL = Axis("total_frames", (101, 87, 107))
BRANCHES = Axis("branches", (3, 2, 1))


@dataclass(frozen=True)
class Variant:
    """The parts in which the versions differ, and what the runtime has to know about them."""

    graphs: list[Graph]
    prompt_names: Table
    speaker_rows: int
    frames_per_code: int
    needs_latents: bool
    tokenizer: str


def version_2_0(source: Checkpoint) -> Variant:
    features, width = floats(BATCH, CLIP, source.w2v_size.width), source.gpt_size.width
    codec = (source.codec, names.CODEC)
    speaker = load(partial(Conditioner, source.speaker_size), (source.gpt, names.SPEAKER_CONDITIONER))
    quantizer = load(partial(ReferenceQuantizer, source.codec_size), codec)
    decoder = load(
        partial(LatentCodeDecoder, source.codec_size, source.latent_widths),
        codec,
        (source.s2mel, names.LATENT_PROJECTION),
    )
    codes = {
        "codes": integers(0, source.codec_size.codes, BATCH, CODES),
        "latents": floats(BATCH, CODES, width),
    }
    graphs = [
        Graph("speaker_latents", "speaker_encoder", speaker, {"w2v_features": features}, ["speaker_latents"]),
        Graph("quantizer", "speaker_encoder", quantizer, {"w2v_features": features}, ["codes", "semantic"]),
        Graph("code_decoder", "s2mel", decoder, codes, ["semantic"]),
    ]
    return Variant(graphs, names.PROMPT_WITH_SPEEDS, source.speaker_size.latents, 1, True, "sentencepiece")


def version_2_5(source: Checkpoint) -> Variant:
    style = {"style": floats(BATCH, source.style_width)}
    codes = {"codes": integers(0, source.codec_size.codes, BATCH, CODES)}
    speaker = load(
        partial(StyleLatent, source.style_width, source.gpt_size.width), (source.gpt, names.STYLE_LATENT)
    )
    decoder = load(partial(UpsamplingCodeDecoder, source.codec_size), (source.codec, names.CODEC))
    graphs = [
        Graph("speaker_latents", "speaker_encoder", speaker, style, ["speaker_latents"]),
        Graph("code_decoder", "s2mel", decoder, codes, ["semantic"]),
    ]
    return Variant(graphs, names.PROMPT_WITH_LANGUAGES, 1, 2, False, "tiktoken")


VARIANTS = {"2.0": version_2_0, "2.5": version_2_5}


def voice_graphs(source: Checkpoint) -> list[Graph]:
    w2v = source.w2v_size
    semantic = load(
        partial(SemanticEncoder, w2v),
        (source.w2v, names.W2V_BERT),
        (source.w2v_statistics, names.W2V_STATISTICS),
    )
    style = load(partial(CamPlus, source.campplus_size), (source.campplus, names.CAMPPLUS))
    emotion = load(
        partial(EmotionEncoder, source.emotion_size, source.gpt_size.width),
        (source.gpt, names.EMOTION_ENCODER),
    )
    frames = {"w2v_input": floats(BATCH, CLIP, w2v.input), "w2v_mask": flags(0.95, BATCH, CLIP)}
    features = {"w2v_features": floats(BATCH, CLIP, w2v.width)}
    return [
        Graph("semantic_encoder", "semantic_encoder", semantic, frames, ["w2v_features"]),
        Graph("style_encoder", "speaker_encoder", style, {"fbank": floats(BATCH, FBANK, BANDS)}, ["style"]),
        Graph("emotion_encoder", "emotion_encoder", emotion, features, ["emotion"]),
    ]


def talker_graphs(source: Checkpoint, variant: Variant) -> list[Graph]:
    size = source.gpt_size
    prompt = {
        "speaker_latents": floats(BATCH, variant.speaker_rows, size.width),
        "emotion": floats(BATCH, size.width),
        "text_ids": integers(0, size.text_ids, BATCH, TEXT),
        "language": integers(0, size.languages, BATCH),
    }
    code = {"code": integers(0, size.codes, BATCH), "position": integers(0, size.code_positions, BATCH)}
    cache = cache_names(size.layers)
    step = {
        "rows": floats(BATCH, ROWS, size.width),
        "lengths": Input((BATCH,), lambda size, _: torch.tensor(LENGTHS[size[0]], dtype=torch.int32)),
        **dict.fromkeys(cache, floats(BATCH, size.heads, CAPACITY, size.width // size.heads)),
    }
    choice = {
        "logits": floats(BATCH, size.codes),
        "seen": flags(0.1, BATCH, size.codes),
        "repetition_penalty": between(1, 10, BATCH),
        "temperature": between(0.5, 1.5, BATCH),
        "top_k": integers(5, 50, BATCH),
        "top_p": between(0.5, 1, BATCH),
        "draw": between(0, 1, BATCH),
    }
    # The start code, like any other outside the codebook, has no sound.
    ids = torch.arange(size.codes)
    sampler = Sampler(
        (ids < source.codec_size.codes) & (ids != source.start_code) | (ids == source.stop_code)
    )
    prompt_embedder = load(partial(PromptEmbedder, size), (source.gpt, variant.prompt_names))
    code_embedder = load(partial(CodeEmbedder, size), (source.gpt, names.CODE_EMBEDDER))
    gpt = load(partial(Gpt, size), (source.gpt, names.GPT))
    return [
        Graph("prompt_embedder", "gpt_decoder", prompt_embedder, prompt, ["rows"]),
        Graph("code_embedder", "gpt_decoder", code_embedder, code, ["rows"]),
        Graph("gpt", "gpt_decoder", gpt, step, ["logits", "latent"], state=cache),
        Graph("sampler", "gpt_decoder", sampler.eval(), choice, ["code"]),
    ]


def sound_graphs(source: Checkpoint) -> list[Graph]:
    flow, layers, features = source.flow_size, source.regulator_layers, source.w2v_size.width
    regulator = load(
        partial(LengthRegulator, features, flow.condition, layers), (source.s2mel, names.regulator(layers))
    )
    context = load(partial(FlowContext, flow), (source.s2mel, names.FLOW_CONTEXT))
    step = load(partial(FlowStep, flow), (source.s2mel, names.FLOW_STEP))
    blocks = len(source.bigvgan_size.block_kernels)
    vocoder = load(partial(BigVgan, source.bigvgan_size), (source.bigvgan, names.bigvgan(blocks)))
    stretch = {
        "semantic": floats(BATCH, SEMANTIC, features),
        "sources": integers(0, min(SEMANTIC.lengths), BATCH, FRAMES),
    }
    conditions = {
        "prompt_mel": floats(BATCH, PROMPT, BANDS),
        "prompt_condition": floats(BATCH, PROMPT, flow.condition),
        "condition": floats(BATCH, FRAMES, flow.condition),
        "style": floats(BATCH, flow.style),
    }
    state = {
        "mel": floats(BATCH, FRAMES, BANDS),
        "context": floats(BATCH, BRANCHES, TOTAL, flow.width),
        "time": between(0, 1, BATCH),
        "weights": floats(BATCH, BRANCHES),
    }
    return [
        Graph("length_regulator", "s2mel", regulator, stretch, ["condition"]),
        Graph("flow_context", "s2mel", context, conditions, ["context"]),
        Graph("flow_step", "s2mel", step, state, ["next_mel", "velocity"]),
        Graph("bigvgan", "bigvgan", vocoder, {"mel": between(-9, 0, BATCH, FRAMES, BANDS)}, ["audio"]),
    ]


def load_graphs(source: Checkpoint) -> tuple[list[Graph], Variant]:
    """Loads every network, so that a bad tensor is refused before any slow work starts."""
    variant = VARIANTS[source.version](source)
    graphs = [*voice_graphs(source), *variant.graphs, *talker_graphs(source, variant), *sound_graphs(source)]
    return graphs, variant
