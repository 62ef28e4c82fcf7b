"""Makes the checkpoints and repositories that tests use.

    python -m testkit.exports ENGINE PRECISION PRESET NAME...

They stay in `build/tests` between runs, and are exported again when they are stale.
"""

import hashlib
import importlib.util
import io
import shutil
import sys
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

from filelock import FileLock

from indextts_export.checkpoint import locate
from indextts_export.companions import aligner
from indextts_export.graphs.target import Target
from indextts_export.passes.tracing import trace_to_onnx, traced_weights
from indextts_export.repository import graph_file, indextts
from indextts_export.repository.fingerprint import is_current
from indextts_export.synthetic import write_checkpoint
from indextts_runtime.manifest.manifests import Manifest
from testkit import hostile
from testkit.conformance.companions import COMPANIONS
from testkit.conformance.kit import KIT
from testkit.hub_models import whisper_folder
from testkit.paths import BUILD, CHECKOUT

DERIVED = hostile.HOSTILE | hostile.HOSTILE_COMPANIONS
PASSES = [
    "half_precision",
    "int8",
    "onnx_attention",
    "onnx_conversion",
    "onnx_export",
    "onnx_functions",
    "tracing",
]
EXPORTERS = {
    *(f"indextts_export.passes.{name}" for name in PASSES),
    "indextts_export.networks.attention",
    "indextts_runtime.kernels.operators",
}


def checkpoint(name):
    if name == "pocket":
        return CHECKOUT / "pocket" / "checkpoint"
    if name in DERIVED:
        return derived_checkpoint(name)
    directory = BUILD / "checkpoints" / name
    with FileLock(BUILD / "checkpoints.lock"):
        if not directory.exists():
            partial = directory.with_name(f"{name}.partial")
            write_checkpoint(KIT / "manifests" / f"{name}.json", partial)
            partial.rename(directory)
    return directory


def derived_checkpoint(name):
    base, edits = DERIVED[name]
    version = hashlib.sha256(Path(hostile.__file__).read_bytes()).hexdigest()[:8]
    source, directory = checkpoint(base), BUILD / "checkpoints" / f"{name}-{version}"
    with FileLock(BUILD / "checkpoints.lock"):
        if not directory.exists():
            shutil.rmtree(partial := directory.with_name(f"{name}.partial"), ignore_errors=True)
            hostile.derive(source, partial, edits)
            partial.rename(directory)
    return directory


def base_of(name):
    return DERIVED[name][0] if name in DERIVED else name


def location(name, engine, precision, preset="exact"):
    return BUILD / f"{name}-{engine}-{precision}-{preset}"


def identity(graph, network, spec):
    """All that a trace depends on. Most traces are alike in both versions, and for several engines."""
    weights = [(name, x.shape, x.dtype) for name, x in network.state_dict().items()]
    layers = [
        (
            type(layer),
            {name: x for name, x in vars(layer).items() if name[0] != "_"},
            bool(layer._forward_hooks),
        )
        for layer in network.modules()
    ]
    examples = [x.shape for x in graph.example(0).values()]
    form = spec.inputs, spec.state, spec.outputs, spec.float32_state, examples, weights, layers
    digest = hashlib.sha256(repr(form).encode())
    modules = {type(each).__module__ for each in [*graph.network.modules(), *network.modules()]} | EXPORTERS
    for name in sorted(name for name in modules if name.startswith("indextts_")):
        digest.update(Path(importlib.util.find_spec(name).origin).read_bytes())
    return digest.hexdigest()[:24]


def trace_once(graph, network, spec):
    """Tracing is slow, so each trace is kept, without the weights that export puts into it."""
    from onnxscript import ir

    kept = BUILD / "traces" / f"{identity(graph, network, spec)}.onnx"
    with FileLock(kept.with_suffix(".lock")):
        if not kept.exists():
            model = trace_to_onnx(graph, network, spec)
            for name in traced_weights(network).keys() & model.graph.initializers.keys():
                value = model.graph.initializers[name]
                shape = value.const_value.shape
                value.const_value = ir.ExternalTensor("absent", 0, 0, value.dtype, shape=shape, name=name)
            ir.save(model, partial := kept.with_suffix(".partial"), format="protobuf")
            partial.rename(kept)
    return ir.load(kept)


def keeping_traces():
    return mock.patch.object(graph_file, "trace_to_onnx", trace_once)


def target_of(engine="onnxruntime", precision="float32", preset="exact"):
    return Target(engine, precision, "cuda" if engine == "tensorrt" else "cpu", preset)


def export_to(destination, files, *target):
    with keeping_traces():
        indextts.export(files, destination, target_of(*target), skip_if_current=True)


def add_companion(destination, name, *target):
    recipe, options = COMPANIONS[base_of(name)]
    with keeping_traces():
        recipe.export(recipe.locate(checkpoint(name)), destination, target_of(*target), True, **options)


def with_aligner(repository):
    """Gives a copy of the repository that has the smallest Whisper too."""
    copy = repository.with_name(f"{repository.name}-aligner")
    with FileLock(f"{copy}.lock"), keeping_traces(), redirect_stdout(io.StringIO()):
        if not is_current(copy, Manifest.load(repository).fingerprint):
            shutil.rmtree(copy, ignore_errors=True)
            shutil.copytree(repository, copy)
        aligner.export(aligner.locate(whisper_folder()), copy, target_of(), skip_if_current=True)
    return copy


def export_all(engine, precision, preset, *names):
    for name in names:
        destination = location(name, engine, precision, preset)
        if base_of(name) in COMPANIONS:
            add_companion(destination, name, engine, precision, preset)
        else:
            export_to(destination, locate.from_directory(checkpoint(name)), engine, precision, preset)


if __name__ == "__main__":
    export_all(*sys.argv[1:])
