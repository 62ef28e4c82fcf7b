"""Describes the graphs that encode a voice's clip, as far as both versions share them."""

from functools import partial

from indextts_runtime.audio.features import BANDS

from ...checkpoint import names
from ...checkpoint.reader import Checkpoint
from ...checkpoint.weights import load
from ...networks.campplus import CamPlus
from ...networks.conditioner import EmotionEncoder
from ...networks.w2v_bert import SemanticEncoder
from ..graph import Graph, flags, floats
from .common import BATCH, CLIP_FRAMES, ENCODERS, FBANK_FRAMES


def voice_graphs(source: Checkpoint) -> list[Graph]:
    return [semantic_graph(source), _style_graph(source), _emotion_graph(source)]


def semantic_graph(source: Checkpoint) -> Graph:
    network = load(
        partial(SemanticEncoder, source.w2v_size),
        (source.w2v, names.W2V_BERT),
        (source.w2v_statistics, names.W2V_STATISTICS),
    )
    inputs = {
        "w2v_input": floats(BATCH, CLIP_FRAMES, source.w2v_size.input),
        "w2v_mask": flags(0.95, BATCH, CLIP_FRAMES),
    }
    return Graph("semantic_encoder", ENCODERS, network, inputs, ["w2v_features"], cpu_kernels=True)


def _style_graph(source: Checkpoint) -> Graph:
    network = load(partial(CamPlus, source.campplus_size), (source.campplus, names.CAMPPLUS))
    inputs = {"fbank": floats(BATCH, FBANK_FRAMES, BANDS)}
    return Graph("style_encoder", ENCODERS, network, inputs, ["style"], always_float32=True)


def _emotion_graph(source: Checkpoint) -> Graph:
    encoder = partial(EmotionEncoder, source.emotion_size, source.gpt_size.width)
    network = load(encoder, (source.gpt, names.EMOTION_ENCODER))
    inputs = {"w2v_features": floats(BATCH, CLIP_FRAMES, source.w2v_size.width)}
    return Graph("emotion_encoder", ENCODERS, network, inputs, ["emotion"], cpu_kernels=True)
