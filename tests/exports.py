"""Makes the checkpoints and repositories that tests use: `python exports.py ENGINE PRECISION NAME...`

They stay in `build/tests` between runs, and are exported again when they are stale.
"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import torch
from filelock import FileLock

from indextts_export import layout, repository
from indextts_export.graph_file import write_graph
from indextts_export.synthetic import write_checkpoint
from indextts_export.target import Target
from kit import KIT

BUILD = Path(__file__).parents[1] / "build" / "tests"


def checkpoint(name):
    directory = BUILD / "checkpoints" / name
    with FileLock(BUILD / "checkpoints.lock"):
        if not directory.exists():
            partial = directory.with_name(f"{name}.partial")
            write_checkpoint(KIT / "manifests" / f"{name}.json", partial)
            partial.rename(directory)
    return directory


def location(name, engine, precision):
    return BUILD / f"{name}-{engine}-{precision}"


def export_all(engine, precision, *names):
    """The two versions share most networks, weights and all. Tracing is slow, so those are copied."""
    target, earlier = Target(engine, precision, "cuda" if engine == "tensorrt" else "cpu"), {}

    def write_or_copy(graph, target, root):
        weights = graph.network.state_dict()
        if graph.name in earlier and weights.keys() == earlier[graph.name][0].keys():
            others, source, facts, error = earlier[graph.name]
            if all(torch.equal(weights[key], others[key]) for key in weights) and not graph.state:
                for file in (source / facts.path).parent.glob(f"{graph.name}.*"):
                    shutil.copy(file, (root / facts.path).parent)
                return replace(facts, limits=graph.limits()), error
        facts, error = write_graph(graph, target, root)
        earlier[graph.name] = weights, destination, facts, error
        return facts, error

    repository.write_graph = write_or_copy
    for name in names:
        destination = location(name, engine, precision)
        repository.export(layout.from_directory(checkpoint(name)), destination, target, skip_if_current=True)


if __name__ == "__main__":
    export_all(*sys.argv[1:])
