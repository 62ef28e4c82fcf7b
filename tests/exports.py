"""Makes the checkpoints and repositories that tests use: `python exports.py ENGINE PRECISION PRESET NAME...`

They stay in `build/tests` between runs, and are exported again when they are stale.
"""

import hashlib
import importlib.util
import pickle
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

from filelock import FileLock

from companions import COMPANIONS
from indextts_export import layout, part, repository
from indextts_export.graph_file import write_graph
from indextts_export.int8 import quantizes
from indextts_export.lowering import lower, lowering_for
from indextts_export.synthetic import write_checkpoint
from indextts_export.target import Target
from kit import KIT

BUILD = Path(__file__).parents[1] / "build" / "tests"
EXPORTERS = {
    f"indextts_export.{name}"
    for name in "graph_file int8 lowering onnx_export precision stencils winograd networks.attention".split()  # noqa: SIM905
}


def checkpoint(name):
    directory = BUILD / "checkpoints" / name
    with FileLock(BUILD / "checkpoints.lock"):
        if not directory.exists():
            partial = directory.with_name(f"{name}.partial")
            write_checkpoint(KIT / "manifests" / f"{name}.json", partial)
            partial.rename(directory)
    return directory


def location(name, engine, precision, preset="exact"):
    return BUILD / f"{name}-{engine}-{precision}-{preset}"


def identity(graph, target):
    """All that a graph's files depend on. Most are alike in both versions, and for several engines."""
    network = lower(graph.network, lowering_for(target))
    precision = "float32" if graph.always_float32 else target.precision
    rewrites = target.is_int8 and quantizes(network), target.is_onnx_cpu and graph.convolves_much
    form = graph.name, graph.models, network, graph.state, precision, target.engine == "torch", rewrites
    digest = hashlib.sha256(repr(form).encode())
    for tensor in [*network.state_dict().values(), *graph.example(2).values()]:
        digest.update(tensor.contiguous().numpy())
    modules = {type(each).__module__ for each in [*graph.network.modules(), *network.modules()]} | EXPORTERS
    for name in sorted(name for name in modules if name.startswith("indextts_")):
        digest.update(Path(importlib.util.find_spec(name).origin).read_bytes())
    return digest.hexdigest()[:24]


def write_or_copy(graph, target, root):
    """Tracing is slow, so each graph is traced once."""
    kept = BUILD / "graphs" / identity(graph, target)
    with FileLock(kept.with_suffix(".lock")):
        if not (kept / "facts.pickle").exists():
            (kept / "facts.pickle").write_bytes(pickle.dumps(write_graph(graph, target, kept)))
    facts, error = pickle.loads((kept / "facts.pickle").read_bytes())
    for file in (kept / facts.path).parent.iterdir():
        shutil.copyfile(file, root / file.relative_to(kept))
    return replace(facts, limits=graph.limits(), replayable=target.replays(graph)), error


def target_of(engine="onnxruntime", precision="float32", preset="exact"):
    return Target(engine, precision, "cuda" if engine == "tensorrt" else "cpu", preset)


def export_to(destination, files, *target):
    with mock.patch.object(part, "write_graph", write_or_copy):
        repository.export(files, destination, target_of(*target), skip_if_current=True)


def add_companion(destination, name, *target):
    recipe, options = COMPANIONS[name]
    writer = write_graph if name == "depformer_full" else write_or_copy  # A copy of that takes 6 GB.
    with mock.patch.object(part, "write_graph", writer):
        recipe.export(recipe.locate(checkpoint(name)), destination, target_of(*target), True, **options)


def export_all(engine, precision, preset, *names):
    for name in names:
        destination = location(name, engine, precision, preset)
        if name in COMPANIONS:
            add_companion(destination, name, engine, precision, preset)
        else:
            export_to(destination, layout.from_directory(checkpoint(name)), engine, precision, preset)


if __name__ == "__main__":
    export_all(*sys.argv[1:])
