"""Describes the graphs of an IndexTTS checkpoint, with one module for each stage."""

from ...checkpoint.reader import Checkpoint
from ..graph import Graph
from ..target import Target
from .acoustic import s2mel_graphs, vocoder_graph
from .talker import talker_graphs
from .variants import VARIANTS, Variant
from .voice import voice_graphs

DEFAULT_TARGET = Target()


def load_graphs(source: Checkpoint, target: Target = DEFAULT_TARGET) -> tuple[list[Graph], Variant]:
    """Loads every network, so that a bad tensor is refused before any slow work starts."""
    variant = VARIANTS[source.version](source)
    graphs = [
        *voice_graphs(source),
        *variant.graphs,
        *talker_graphs(source, variant, target),
        *s2mel_graphs(source, variant),
        vocoder_graph(source, target),
    ]
    return graphs, variant
