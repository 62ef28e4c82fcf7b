"""Exports only the graphs that a test is about, and takes the others from a shared export.

Most of an export's time goes to w2v-BERT and BigVGAN, which few tests are about.
"""

import copy
from dataclasses import replace

import torch

from indextts_export.checkpoint import locate
from indextts_export.checkpoint.reader import Checkpoint
from indextts_export.checkpoint.tensor_file import TensorFile
from indextts_export.graphs.indextts import DEFAULT_TARGET, load_graphs
from indextts_export.repository.part import write_part
from testkit import exports


def graphs_of(name, target=DEFAULT_TARGET):
    """Gives the graphs of a checkpoint, by name."""
    directory = exports.checkpoint(name)
    if companion := exports.COMPANIONS.get(exports.base_of(name)):
        recipe, options = companion
        graphs, _ = recipe.load(TensorFile(recipe.locate(directory), only=recipe.prefixes), **options)
    else:
        graphs, _ = load_graphs(Checkpoint(locate.from_directory(directory)), target)
    return {graph.name: graph for graph in graphs}


def write_graphs(graphs, target, folder):
    """Writes and checks the graphs as export does. Returns their specs by name, with absolute paths."""
    with exports.keeping_traces():
        specs = write_part(graphs, target, folder)["graphs"]
    return {name: replace(spec, path=str(folder / spec.path)) for name, spec in specs.items()}


def with_specs(repository, specs, **changes):
    """Returns the repository with these graphs in place of its own, and other `changes` to its manifest."""
    manifest = repository.manifest
    return replace(repository, manifest=replace(manifest, graphs=manifest.graphs | specs, **changes))


def with_few_layers(graph):
    """Keeps each kind of layer, and gives all seeded weights."""
    network, state = copy.deepcopy(graph.network), graph.state
    if graph.name == "gpt":
        network.layers, state = (
            network.layers[:2],
            {name: state[name] for name in [*list(state)[:4], *list(state)[2 * len(network.layers) :]]},
        )
    elif graph.name == "flow_step":
        transformer = network.estimator.transformer
        del transformer.layers[2:-1]
        transformer.middle, wavenet = 1, network.estimator.wavenet
        del wavenet.gates[1:-1], wavenet.mixes[1:-1], wavenet.reaches[1:-1]
    elif graph.name == "bigvgan":
        for stage in network.stages:
            del stage.blocks[2 if stage is network.stages[0] else 1 :]  # One stage still averages its blocks.
            for block in stage.blocks:
                del block[1:]
    random = torch.Generator().manual_seed(0)
    for name, weight in network.to_empty(device="cpu").named_parameters():
        noise = torch.randn(weight.shape, generator=random)
        if weight.ndim > 1:
            weight.data = 0.7 * noise / weight[0].numel() ** 0.5
        else:
            weight.data = 0.1 * noise + name.endswith("weight")
    return replace(graph, network=network, state=state)
