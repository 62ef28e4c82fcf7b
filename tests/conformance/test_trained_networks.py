"""The real w2v-BERT, and the real GPT-2, whose architecture the talker has, through each lowering and format.

Export sees one clip or text. The engine is then compared on another, with the makers' own code.
"""

import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path
from pydoc_data.topics import topics
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from indextts_export.checkpoint.config_file import ConfigFile
from indextts_export.checkpoint.reader import Checkpoint
from indextts_export.checkpoint.tensor_file import TensorFile
from indextts_export.checks.cases import cut_checks
from indextts_export.checks.devices import cpu_device
from indextts_export.checks.mixed_precision import choose_float32_layers, choose_int8_weights
from indextts_export.checks.reference import offset_free_error
from indextts_export.checks.tolerances import CPU_FLOAT32_TOLERANCE, tolerances_of
from indextts_export.graphs.indextts.talker import gpt_graph
from indextts_export.graphs.indextts.voice import semantic_graph
from indextts_export.graphs.target import Target
from indextts_export.networks.gpt import GptSize
from indextts_export.passes.number_formats import castable_layers
from indextts_export.repository.checked_graph import write_graph
from indextts_runtime.audio.clip import clip_features
from indextts_runtime.engines.kv_cache import open_cache
from testkit import exports
from testkit.hub_models import model_folder
from testkit.paths import CHECKOUT

pytestmark = pytest.mark.trained
TARGETS = {
    "float32": Target(),
    "int8": Target(preset="int8"),
    "float16-torch": Target("torch", "float16"),  # Only torch really computes in float16 on a CPU.
    "float16-tensorrt": Target("tensorrt", "float16", "cuda"),
}
targets = pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
GPT2_TARGETS = TARGETS | {"int8-weights-torch": Target("torch", "float16", preset="int8")}
PREFILL, STEPS = 200, 24


@pytest.fixture
def export(tmp_path):
    def write(graph, target):
        with exports.keeping_traces():
            spec, error = write_graph(choose_float32_layers(graph, target), target, tmp_path / "repository")
        print(f"at export: {error:.1e}; in float32: {dict(Counter(spec.float32_layers.values()))}")
        # A narrow format that kept most of its layers wide would pass any limit, and save nothing.
        assert len(spec.float32_layers) <= len(castable_layers(graph.network, target.number_format)) / 8
        device = cpu_device(target)
        return device, device.open(tmp_path / "repository" / spec.path, spec), spec

    yield write
    shutil.rmtree(tmp_path)


def assert_near(actual, expected, target):
    error = offset_free_error(actual, expected)
    print(f"on other input: {error:.1e}")
    assert error < (
        CPU_FLOAT32_TOLERANCE if target.number_format == "float32" else tolerances_of(target).graph
    )


@pytest.fixture(scope="module")
def w2v_bert(tmp_path_factory):
    from transformers import Wav2Vec2BertModel

    folder = Path(model_folder("facebook/w2v-bert-2.0", "config.json", "model.safetensors"))
    model = Wav2Vec2BertModel.from_pretrained(folder, num_hidden_layers=17).eval()

    @torch.no_grad()
    def listen(path, frames):
        clip = clip_features((CHECKOUT / path).read_bytes(), "ref_audio")[0]
        inputs = {name: clip[name][None, :frames] for name in ("w2v_input", "w2v_mask")}
        inputs["w2v_mask"][0, -1] = False
        return inputs, model(*map(torch.from_numpy, inputs.values())).last_hidden_state[0]

    seen, features = listen("model_repository/tts/1/default_voice.wav", 150)
    unseen, expected = listen("pocket/voices/john.wav", 300)
    # The official statistics come with IndexTTS. These standardise each channel in the same way.
    mean, variance = features.mean(0), features.var(0)
    torch.save(
        {"mean": mean, "var": variance}, statistics := tmp_path_factory.mktemp("w2v") / "statistics.pt"
    )
    source = SimpleNamespace(
        w2v=TensorFile(folder / "model.safetensors"), w2v_statistics=TensorFile(statistics)
    )
    source.w2v_size = Checkpoint.w2v_size.func(SimpleNamespace(w2v_config=ConfigFile(folder / "config.json")))
    graph = semantic_graph(source)
    return (
        replace(graph, rehearsed=cut_checks(graph, [seen])),
        unseen,
        ((expected - mean) / variance.sqrt()).numpy(),
    )


@targets
def test_w2v_bert(w2v_bert, export, target):
    graph, inputs, expected = w2v_bert
    device, engine, _ = export(graph, target)
    assert_near(device.to_host(engine.run(inputs)["w2v_features"])[0], expected, target)


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    from tokenizers import Tokenizer
    from transformers import GPT2LMHeadModel

    folder = Path(model_folder("openai-community/gpt2", "config.json", "model.safetensors", "tokenizer.json"))
    tensors = load_file(folder / "model.safetensors")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def read(topic, length):
        ids = torch.tensor(tokenizer.encode(" ".join(topics[topic].split())).ids[:length])
        return ids, (tensors["wte.weight"][ids] + tensors["wpe.weight"][:length]).numpy()[None]

    ids, unseen = read("execmodel", PREFILL + STEPS)
    with torch.no_grad():
        expected = GPT2LMHeadModel.from_pretrained(folder).eval()(ids[None]).logits[0, PREFILL - 1 :].numpy()

    as_talker = {f"gpt.{name}": tensor for name, tensor in tensors.items()} | {
        "mel_head.weight": tensors["wte.weight"].clone(),
        "mel_head.bias": torch.zeros(50257),
        "final_norm.weight": torch.ones(768),
        "final_norm.bias": torch.zeros(768),
    }
    save_file(as_talker, path := tmp_path_factory.mktemp("gpt2") / "gpt.safetensors")
    size = GptSize(768, 12, 12, text_ids=1, text_positions=256, languages=1, codes=50257, code_positions=1)
    source = SimpleNamespace(gpt=TensorFile(path), gpt_size=size, max_codes=256)

    def graph_for(target):
        graph = gpt_graph(source, SimpleNamespace(speaker_latents=1), is_paged=target.engine == "torch")
        graph.network.latent_norm = torch.nn.Identity()  # The talker differs only by this second final norm.
        return replace(graph, rehearsed=cut_checks(graph, [{"rows": read("objects", 80)[1]}]))

    return graph_for, unseen, expected


@pytest.mark.parametrize("target", GPT2_TARGETS.values(), ids=GPT2_TARGETS)
def test_gpt2(gpt2, export, target):
    graph_for, rows, expected = gpt2
    graph = graph_for(target)
    if target.has_int8_weights:
        graph = choose_int8_weights(graph, target.precision)
    device, engine, spec = export(graph, target)
    print(f"{len(spec.int8_layers)} layers have 8-bit weights")
    assert len(spec.int8_layers) >= 42 * target.has_int8_weights
    engine, logits = open_cache(device, spec, 1, PREFILL + STEPS).bind(engine, 0, 1), []
    for start, end in [(0, PREFILL), *((n, n + 1) for n in range(PREFILL, PREFILL + STEPS))]:
        inputs = {
            "rows": rows[:, start:end],
            "lengths": np.int32([end]),
            "span": np.arange(end, dtype=np.int32),
        }
        logits.append(device.to_host(engine.run(inputs)["logits"])[0].copy())
    print(f"the same best token at {np.mean(np.argmax(logits, 1) == expected.argmax(1)):.0%} of the steps")
    assert_near(np.stack(logits), expected, TARGETS["int8"] if target.has_int8_weights else target)
