"""Describes the graphs that make sound of semantic frames: the regulator, the flow model and BigVGAN."""

from functools import partial

from indextts_runtime.acoustic.timing import most_frames
from indextts_runtime.audio.features import BANDS

from ...checkpoint import names
from ...checkpoint.reader import Checkpoint
from ...checkpoint.weights import load
from ...networks.bigvgan import BigVgan
from ...networks.flow import FlowContext, FlowStep
from ...networks.regulator import LengthRegulator
from ..graph import Axis, Graph, between, floats, integers, listed
from ..limits import GRAPH_LIMITS
from .common import BATCH, CLIP_FRAMES, ENCODERS, PROMPT_FRAMES, S2MEL, VOCODER
from .variants import Variant

REQUESTS = Axis("requests", examples=(2, 1, 3), limits=(1, 1, GRAPH_LIMITS.max_batch_size))
# Classifier-free guidance has a conditional and an unconditional branch. A step may leave the second out.
BRANCHES = Axis("branches", examples=(3, 2, 1), limits=(1, 2, 2))
WINDOW_FRAMES = Axis("frames", examples=(11, 5, 1), limits=(1, 430, GRAPH_LIMITS.max_vocoder_window))


def s2mel_graphs(source: Checkpoint, variant: Variant) -> list[Graph]:
    # The regulator stretches a voice's clip as well as a segment's codes.
    max_semantic_frames = max(source.max_codes * variant.frames_per_code, CLIP_FRAMES.limits[2])
    max_mel_frames = most_frames(max_semantic_frames, GRAPH_LIMITS.max_duration_factor)
    semantic_frames = Axis("semantic_frames", examples=(9, 4, 14), limits=(1, 250, max_semantic_frames))
    mel_frames = Axis("frames", examples=(11, 6, 1), limits=(1, 430, max_mel_frames))
    return [
        _regulator_graph(source, semantic_frames, mel_frames),
        _flow_context_graph(source, mel_frames),
        _flow_step_graph(source, mel_frames),
    ]


def vocoder_graph(source: Checkpoint, takes_lengths: bool) -> Graph:
    table = names.bigvgan(len(source.bigvgan_size.block_kernels))
    network = load(partial(BigVgan, source.bigvgan_size), (source.bigvgan, table))
    inputs = {"mel": between(-9, 0, REQUESTS, WINDOW_FRAMES, BANDS)}
    if takes_lengths:
        inputs["lengths"] = listed([[11, 7], [5], [1, 1, 1]], REQUESTS)
    return Graph(
        "bigvgan", VOCODER, network, inputs, ["audio"], convolves_much=True, replay="in torch", compiled=True
    )


def _regulator_graph(source: Checkpoint, semantic_frames: Axis, mel_frames: Axis) -> Graph:
    features = source.w2v_size.width
    network = load(
        partial(LengthRegulator, features, source.flow_size.condition, source.regulator_layers),
        (source.s2mel, names.regulator(source.regulator_layers)),
    )
    inputs = {
        "semantic": floats(BATCH, semantic_frames, features),
        "sources": integers(0, min(semantic_frames.examples), BATCH, mel_frames),
    }
    return Graph("length_regulator", S2MEL + ENCODERS, network, inputs, ["condition"], always_float32=True)


def _flow_context_graph(source: Checkpoint, mel_frames: Axis) -> Graph:
    size = source.flow_size
    network = load(partial(FlowContext, size), (source.s2mel, names.FLOW_CONTEXT))
    inputs = {
        "prompt_mel": floats(BATCH, PROMPT_FRAMES, BANDS),
        "prompt_condition": floats(BATCH, PROMPT_FRAMES, size.condition),
        "condition": floats(BATCH, mel_frames, size.condition),
        "style": floats(BATCH, size.style),
    }
    return Graph("flow_context", S2MEL, network, inputs, ["context"], always_float32=True)


def _flow_step_graph(source: Checkpoint, mel_frames: Axis) -> Graph:
    size = source.flow_size
    network = load(partial(FlowStep, size), (source.s2mel, names.FLOW_STEP))
    max_total_frames = PROMPT_FRAMES.limits[2] + mel_frames.limits[2]
    total_frames = Axis("total_frames", examples=(101, 92, 102), limits=(87, 860, max_total_frames))
    inputs = {
        "mel": floats(REQUESTS, mel_frames, BANDS),
        "context": floats(REQUESTS, BRANCHES, total_frames, size.width),
        "time": between(0, 1, REQUESTS),
        "weights": floats(REQUESTS, BRANCHES),
        "padding": listed([[0, 20], [0], [0, 20, 40]], REQUESTS),
    }
    alone = {"requests": (1, 1, 1)}
    batched = {
        "requests": (1, 4, GRAPH_LIMITS.max_batch_size),
        "frames": (1, 256, GRAPH_LIMITS.max_batched_frames),
        "total_frames": (87, 768, GRAPH_LIMITS.max_batched_frames),
    }
    return Graph(
        "flow_step",
        S2MEL,
        network,
        inputs,
        ["next_mel", "velocity"],
        profiles=(alone, batched),
        convolves_much=True,
        replay="always",
        compiled=True,
    )
