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
from indextts_export.companions import COMPANIONS, aligner
from indextts_export.graphs.indextts import load_graphs
from indextts_export.graphs.indextts.acoustic import vocoder_graph, with_prompt_apart
from indextts_export.graphs.indextts.talker import gpt_graph
from indextts_export.graphs.limits import GRAPH_LIMITS
from indextts_export.graphs.target import Target
from indextts_export.networks.whisper import Whisper, WhisperSize
from indextts_export.passes.half_precision import product_layers
from indextts_export.passes.int8 import int8_layers
from indextts_export.passes.int8_weights import with_int8_weights
from indextts_export.passes.lowering import lower, lowering_for
from indextts_export.passes.number_formats import cast_to_format, with_layers
from indextts_export.repository.graph_file import describe
from indextts_export.repository.indextts import _talker_spec
from indextts_runtime.manifest.manifests import Manifest, OptionalManifest, Source
from indextts_runtime.manifest.specs import PAGE_TABLE, S2MelSpec, TextSpec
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
        if PAGE_TABLE in graph.state:
            self.types[PAGE_TABLE] = torch.int32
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
        spec = describe(self.graph, replace(target, precision=self.precision))
        path = spec.path.rpartition(".")[0]
        return replace(spec, path=path, weight_bytes=sum(self.weights), tolerance=0, banned_tokens=None)


def with_int8(graph, precision):
    """Returns the graph with 8-bit weights in every layer that may have them."""
    network = graph.network
    layers = {
        name: with_int8_weights(network.get_submodule(name), precision) for name in int8_layers(network)
    }
    return replace(graph, network=with_layers(network, layers))


def write_repository(root, name, engine, precision="float16", preset="exact", wide=()):
    """Returns the networks by their graphs' names. In the `wide` graphs, every layer stays in float32."""
    target, found = Target(engine, precision, "cuda", preset), networks(name, precision, engine)
    shortcuts = {}
    if preset == "fastest":
        split = with_prompt_apart([found["flow_step"].graph])
        found = found | {graph.name: Network(graph, precision) for graph in split}
        shortcuts = {"multistep": True, "prompt_every": 2}
    if target.has_int8_weights and name not in RECIPES:
        found = found | {"gpt": int8_talker(name, precision)}
    graphs = {graph: network.spec(target) for graph, network in found.items()}
    for graph in wide:
        found = found | {graph: networks(name, "float32", engine)[graph]}
        spec = found[graph].spec(target)
        layers = dict.fromkeys(product_layers(found[graph].graph.network), "it overflows")
        kept = {"float32_layers": layers, "float32_state": spec.cache_names}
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


def write_aligner(root, engine):
    """Adds an aligner of the size of the default, Whisper base."""
    size = WhisperSize(
        80, 512, 8, 2048, 6, 6, 1500, 448, 51865, alignment_heads=tuple((3 + n // 3, n) for n in range(8))
    )
    with torch.device("meta"):
        whisper = Whisper(size).requires_grad_(False)
    network, target = (
        Network(aligner.whisper_graph(whisper, size, 50257), "float16"),
        Target(engine, "float16", "cuda"),
    )
    (root / "aligner").mkdir()
    described = {"whisper": network.spec(target)}, {}, {}, {}, aligner._workspace_mb(size)
    OptionalManifest("aligner", "", "", Source("", []), *vars(target).values(), *described).save(root)
    return {"whisper": network}


@cache
def networks(name, precision, engine):
    if engine == "torch" and name not in RECIPES:  # Only these two graphs differ.
        source, variant = _load(name)[1]
        own = vocoder_graph(source, Target("torch")), gpt_graph(source, variant, is_paged=True)
        return networks(name, precision, "tensorrt") | {
            graph.name: Network(graph, precision) for graph in own
        }
    return {graph.name: Network(graph, precision) for graph in _load(name)[0]}


@cache
def int8_talker(name, precision):
    return Network(with_int8(networks(name, precision, "torch")["gpt"].graph, precision), precision)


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
