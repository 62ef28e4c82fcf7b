"""Makes the checkpoints and repositories that tests use.

    python -m testkit.exports ENGINE PRECISION PRESET NAME...

They stay in `build/tests` between runs, and are exported again when they are stale.
"""

import hashlib
import io
import json
import shutil
import sys
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock
from zipfile import ZipFile, ZipInfo

import torch
from filelock import FileLock

from indextts_export import passes
from indextts_export.checkpoint import locate
from indextts_export.companions import aligner
from indextts_export.graphs.target import Target
from indextts_export.networks import attention
from indextts_export.passes.tracing import trace_to_onnx, trace_to_program, traced_weights
from indextts_export.repository import graph_file, indextts, tracers
from indextts_export.repository.fingerprint import is_current
from indextts_export.synthetic import write_checkpoint
from indextts_runtime.kernels import operators
from indextts_runtime.manifest.manifests import Manifest
from testkit import hostile
from testkit.conformance.companions import COMPANIONS
from testkit.conformance.kit import KIT
from testkit.hub_models import whisper_folder
from testkit.paths import BUILD, CHECKOUT

DERIVED = hostile.HOSTILE | hostile.HOSTILE_COMPANIONS
# A trace depends on these files, and on those that define its layers.
TRACING_CODE = [
    *sorted(Path(passes.__file__).parent.glob("*.py")),
    Path(attention.__file__),
    Path(operators.__file__),
]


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
    """Hashes all that a trace depends on. Most traces are alike in both versions, and for several engines."""
    weights = {
        name: (x.shape, x.stride(), x.storage_offset(), x.dtype) for name, x in network.state_dict().items()
    }
    constants = [x.tolist() for name, x in network.named_buffers() if name not in weights]
    layers = [
        (
            type(layer),
            {name: x for name, x in vars(layer).items() if name[0] != "_"},
            bool(layer._forward_hooks),
        )
        for layer in network.modules()
    ]
    examples = [x.shape for x in graph.example(0).values()]
    form = spec.inputs, spec.state, spec.outputs, spec.float32_state, examples, weights, constants, layers
    digest = hashlib.sha256(repr((torch.__version__, form)).encode())
    modules = {type(each).__module__ for each in [*graph.network.modules(), *network.modules()]}
    layer_code = [
        Path(sys.modules[name].__file__) for name in sorted(modules) if name.startswith("indextts_")
    ]
    for path in [*TRACING_CODE, *layer_code]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:24]


def kept_trace(suffix, write, graph, network, spec):
    """Returns the path of the graph's trace, which `write` makes the first time."""
    kept = BUILD / "traces" / f"{identity(graph, network, spec)}{suffix}"
    with FileLock(f"{kept}.lock"):
        if not kept.exists():
            write(partial := kept.with_suffix(f".partial{suffix}"))
            partial.rename(kept)
    return kept


def kept_onnx(graph, network, spec):
    from onnxscript import ir

    def write(path):
        model = trace_to_onnx(graph, network, spec)
        for name in traced_weights(network).keys() & model.graph.initializers.keys():
            value = model.graph.initializers[name]
            shape = value.const_value.shape
            value.const_value = ir.ExternalTensor("absent", 0, 0, value.dtype, shape=shape, name=name)
        ir.save(model, path)

    return ir.load(kept_trace(".onnx", write, graph, network, spec))


def kept_program(graph, network, spec):
    """Returns the path of the program's archive, since torch is slow to load one and to save it again."""

    def write(path):
        torch.export.save(trace_to_program(graph, network, spec), whole := path.with_suffix(".whole.pt2"))
        copy_archive(whole, path, dict.fromkeys(weight_entries(whole), b""))
        whole.unlink()

    return kept_trace(".pt2", write, graph, network, spec)


def write_kept_program(kept, weights, path):
    storages = {entry: weights[name].untyped_storage() for entry, name in weight_entries(kept).items()}
    contents = {
        entry: torch.empty(0, dtype=torch.uint8).set_(x).numpy().data for entry, x in storages.items()
    }
    copy_archive(kept, path, contents)


def weight_entries(path):
    """Maps each entry of a program's archive that holds a weight's storage to that weight's name."""
    with ZipFile(path) as archive:
        (index,) = [name for name in archive.namelist() if name.endswith("_weights_config.json")]
        weights = json.loads(archive.read(index))["config"]
    return {str(Path(index).with_name(each["path_name"])): name for name, each in weights.items()}


def copy_archive(source, destination, replaced):
    with ZipFile(source) as old, ZipFile(destination, "w") as new:
        for entry in old.namelist():
            new.writestr(ZipInfo(entry), replaced[entry] if entry in replaced else old.read(entry))


def keeping_traces():
    """Makes export keep each trace between runs, without the weights that it then puts in."""
    return mock.patch.multiple(
        graph_file, trace_to_onnx=kept_onnx, trace_to_program=kept_program, write_program=write_kept_program
    )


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
    with mock.patch.object(tracers, "usable_cores", lambda: 1):  # Other tests need the other cores.
        export_all(*sys.argv[1:])
