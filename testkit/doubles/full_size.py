"""Writes full-size repositories that hold only a manifest. Their networks are on the meta device."""

import json
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest import mock

import torch

from indextts_export.checkpoint import locate, tensor_file
from indextts_export.checkpoint.reader import Checkpoint
from indextts_export.companions import COMPANIONS
from indextts_export.graphs.graph import named
from indextts_export.graphs.indextts import load_graphs
from indextts_export.graphs.indextts.acoustic import vocoder_graph, with_prompt_apart
from indextts_export.graphs.limits import GRAPH_LIMITS
from indextts_export.graphs.target import Target
from indextts_export.passes.half_precision import product_layers
from indextts_export.passes.lowering import lower, lowering_for
from indextts_export.passes.number_formats import cast_to_format
from indextts_export.repository.indextts import _talker_spec
from indextts_runtime.manifest.manifests import Manifest, OptionalManifest, Source
from indextts_runtime.manifest.specs import GraphSpec, S2MelSpec, TextSpec
from testkit.conformance.kit import KIT

from .footprint import measure

RECIPES = {"flow_encoder": "chatterbox_flow_encoder", "depformer_full": "personaplex_depformer"}


class Network:
    """One graph in one precision, in the form that the torch engine runs."""

    def __init__(self, graph, precision):
        self.graph, self.precision = graph, "float32" if graph.always_float32 else precision
        lowered = lower(graph.network, lowering_for(Target("torch", precision, "cuda")))
        self.module = cast_to_format(lowered, self.precision).to("meta")
        self.weights = [tensor.nbytes for tensor in self.module.state_dict().values()]
        self.types = {name: tensor.dtype for name, tensor in graph.example(1).items()}
        self.types |= dict.fromkeys(graph.state, getattr(torch, self.precision))
        self._footprints = {}

    def footprint(self, shapes):
        """`shapes` has those of the inputs and the state, by name."""
        key = tuple(tuple(shapes[name]) for name in self.types)
        if key not in self._footprints:
            with torch._C.DisableTorchFunction():
                arguments = [torch.empty(shapes[n], dtype=t, device="meta") for n, t in self.types.items()]
                self._footprints[key] = measure(self.module, arguments, len(self.graph.outputs))
        return self._footprints[key]

    def spec(self, target):
        graph = self.graph
        return GraphSpec(
            path=f"{graph.models[0]}/1/{graph.name}",
            models=graph.models,
            precision=self.precision,
            inputs={name: named(each.shape) for name, each in graph.inputs.items()},
            state={name: named(shape) for name, shape in graph.state.items()},
            outputs=graph.outputs,
            limits=graph.limits(),
            replayable=target.replays(graph),
            weight_bytes=sum(self.weights),
            tolerance=0,
            compiled=graph.compiled,
        )


def write_repository(root, name, engine, precision="float16", preset="exact", wide=()):
    """Returns the networks by their graphs' names. In the `wide` graphs, every layer stays in float32."""
    target, found = Target(engine, precision, "cuda", preset), networks(name, precision, engine)
    shortcuts = {}
    if preset == "fastest":
        split = with_prompt_apart([found["flow_step"].graph])
        found = found | {graph.name: Network(graph, precision) for graph in split}
        shortcuts = {"multistep": True, "prompt_every": 2}
    graphs = {graph: network.spec(target) for graph, network in found.items()}
    for graph in wide:
        found = found | {graph: networks(name, "float32", engine)[graph]}
        spec = found[graph].spec(target)
        layers = dict.fromkeys(product_layers(found[graph].graph.network), "it overflows")
        kept = {"float32_layers": layers, "float32_state": list(spec.state)}
        graphs[graph] = replace(spec, precision=precision, **kept)
    common = vars(target) | {"graphs": graphs, "files": {}, "editable_files": {}}
    common |= {"fingerprint": "", "exporter": "", "source": Source("", [])}
    if name in RECIPES:
        model, workspace_mb = RECIPES[name], recipe(name).workspace_mb
        (root / model).mkdir(exist_ok=True)
        OptionalManifest(model, **common, sizes=_load(name)[1], workspace_mb=workspace_mb).save(root)
        return found
    source, variant = _load(name)[1]
    Manifest(
        source.version,
        **common,
        text=TextSpec(source.tokenizer, "", source.gpt_size.text_positions - 2),
        talker=_talker_spec(source, variant),
        s2mel=S2MelSpec(
            variant.frames_per_code,
            source.codec_size.codes,
            source.bigvgan_size.receptive_field,
            *target.solver,
            **shortcuts,
        ),
        emotion_text=False,
        limits=GRAPH_LIMITS,
        cost={},
        shortcut_costs={},
        weights="",
    ).save(root)
    return found


@cache
def networks(name, precision, engine):
    if engine == "torch" and name not in RECIPES:  # Only its vocoder differs.
        vocoder = vocoder_graph(_load(name)[1][0], Target("torch"))
        return networks(name, precision, "tensorrt") | {"bigvgan": Network(vocoder, precision)}
    return {graph.name: Network(graph, precision) for graph in _load(name)[0]}


def recipe(name):
    return next(each for each in COMPANIONS.values() if each.model == RECIPES[name])


@cache
def _load(name):
    files = json.loads((KIT / "manifests" / f"{name}.json").read_text(encoding="utf-8"))["files"]
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for file, spec in files.items():
            (root / file).parent.mkdir(parents=True, exist_ok=True)
            (root / file).write_text(json.dumps(spec.get("content")))  # JSON is YAML too.

        def read(path, only):
            rows = files[str(path.relative_to(root))]["tensors"]
            return {row[0]: torch.empty(row[1], device="meta") for row in rows}

        with mock.patch.object(tensor_file, "_read", read):
            if name in RECIPES:
                return recipe(name).load(tensor_file.TensorFile(recipe(name).locate(root)))
            source = Checkpoint(locate.from_directory(root))
            graphs, variant = load_graphs(source, Target("tensorrt"))
            return graphs, (source, variant)
