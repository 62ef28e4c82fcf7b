"""Describes the graphs that make sound of semantic frames: the regulator, the flow model and BigVGAN."""

from dataclasses import replace
from functools import partial

from indextts_runtime.acoustic.timing import most_frames
from indextts_runtime.audio.features import BANDS

from ...checkpoint import names
from ...checkpoint.reader import Checkpoint
from ...checkpoint.weights import load
from ...networks.bigvgan import BigVgan, BigVganWithMargins
from ...networks.flow import FlowContext, FlowPrompt, FlowStep, FlowTime
from ...networks.regulator import LengthRegulator
from ..graph import Axis, Graph, Lengths, between, floats, halves, integers, listed
from ..limits import GRAPH_LIMITS
from ..target import Target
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
        _flow_time_graph(source),
        _flow_step_graph(source, mel_frames),
    ]


def with_prompt_apart(graphs: list[Graph]) -> list[Graph]:
    """Returns the graphs with `flow_step` split in two: one for the prompt, and one that takes its result."""
    return [part for each in graphs for part in (_split_step(each) if each.name == "flow_step" else [each])]


def _split_step(step: Graph) -> list[Graph]:
    assert isinstance(step.network, FlowStep)
    estimator = step.network.estimator
    width, layers, halo = estimator.bypass.in_features, len(estimator.transformer.layers), estimator.halo
    modulation = floats(BATCH, *step.inputs["modulation"].shape[1:])
    inputs = {"context": floats(BATCH, PROMPT_FRAMES, width), "modulation": modulation}
    prompt = Graph(
        "flow_prompt", S2MEL, FlowPrompt(estimator).eval(), inputs, ["keys_and_values"], cpu_kernels=True
    )

    def moved(lengths: Lengths, by: int) -> Lengths:
        return lengths[0] + by, lengths[1] + by, lengths[2] + by

    frames = step.inputs["mel"].shape[1]
    assert isinstance(frames, Axis)
    total_frames = Axis("total_frames", moved(frames.examples, halo + 2), moved(frames.limits, halo))
    prompt_frames = Axis("prompt_frames", PROMPT_FRAMES.examples, moved(PROMPT_FRAMES.limits, -halo))
    inputs = {
        **step.inputs,
        "context": floats(REQUESTS, BRANCHES, total_frames, width),
        "padding": listed([[0, 2], [0], [0, 1, 2]], REQUESTS),
        "prompt": halves(REQUESTS, BRANCHES, 2 * layers, prompt_frames, width),
        "prompt_padding": listed([[20, 0], [0], [40, 0, 20]], REQUESTS),
    }
    alone, batched = step.profiles
    batched = {**batched, "total_frames": moved(batched["frames"], halo)}
    return [prompt, replace(step, inputs=inputs, profiles=(alone, batched))]


def vocoder_graph(source: Checkpoint, target: Target) -> Graph:
    # On a GPU the shapes must be known before a run, so only a CPU narrows the margins.
    takes_margins = target.is_onnx_cpu
    table = names.bigvgan(len(source.bigvgan_size.block_kernels))
    kind = BigVganWithMargins if takes_margins else BigVgan
    network = load(partial(kind, source.bigvgan_size), (source.bigvgan, table))
    inputs = {"mel": between(-9, 0, REQUESTS, WINDOW_FRAMES, BANDS)}
    if takes_margins:
        inputs["margins"] = integers(0, 1, 2)
    elif target.engine == "torch":
        # Only it pads a mel to a bucket, and only its kernel ends a row at no cost.
        inputs["lengths"] = listed([[11, 7], [5], [1, 1, 1]], REQUESTS)
    return Graph(
        "bigvgan", VOCODER, network, inputs, ["audio"], cpu_kernels=True, replay="in torch", compiled=True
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


def _flow_time_graph(source: Checkpoint) -> Graph:
    network = load(partial(FlowTime, source.flow_size), (source.s2mel, names.FLOW_TIME))
    return Graph("flow_time", S2MEL, network, {"time": between(0, 1, BATCH)}, ["modulation"])


def _flow_step_graph(source: Checkpoint, mel_frames: Axis) -> Graph:
    size = source.flow_size
    network = load(partial(FlowStep, size), (source.s2mel, names.FLOW_STEP))
    max_total_frames = PROMPT_FRAMES.limits[2] + mel_frames.limits[2]
    total_frames = Axis("total_frames", examples=(101, 92, 102), limits=(87, 860, max_total_frames))
    inputs = {
        "mel": floats(REQUESTS, mel_frames, BANDS),
        "context": floats(REQUESTS, BRANCHES, total_frames, size.width),
        "modulation": floats(REQUESTS, *size.modulation),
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
        cpu_kernels=True,
        replay="always",
        compiled=True,
    )
