"""An export with an adapter computes what PEFT's own merge does, and says what the adapter was taught."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from indextts_cli.evaluation.takes import read_clip
from indextts_export.checkpoint.tensor_file import TensorFile
from indextts_export.checks.devices import cpu_device
from indextts_export.checks.network_device import NetworkDevice
from indextts_export.checks.rehearsal import MAX_SEMANTIC_FRAMES, SENTENCE, Rehearsal
from indextts_export.graphs.indextts import load_graphs
from indextts_export.repository.fine_tune import SAMPLE
from indextts_runtime.manifest.exported_parts import ExportedPart
from indextts_runtime.talker.decoder import Decoder
from testkit import exports
from testkit.hub_models import whisper_folder
from testkit.servers import Server
from tests.support.fine_tunes import FLOW_LAYERS, TALKER_LAYERS, merged_by_peft, opened, with_adapter
from tests.support.new_word import NEW_WORD, teach_new_word
from tests.support.single_graphs import graphs_of, with_specs, write_graphs

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning:peft")]


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def decode(rehearsal, device, expected, forced):
    """Gives the codes and the logits, without loading the encoders and the vocoder, which are slow."""
    repository = rehearsal._open(device, forced)
    codes, _ = rehearsal._generate_codes(Decoder(repository), expected.voice, MAX_SEMANTIC_FRAMES)
    return codes.tolist(), np.concatenate([call.outputs["logits"] for call in repository.calls["gpt"]])


@pytest.mark.parametrize(
    ("name", "engine", "precision", "dora_for"),
    [
        ("tiny-2.5", "onnxruntime", "float32", "gpt"),
        ("tiny-2.0", "torch", "float32", "s2mel"),
        ("tiny-2.5", "tensorrt", "float16", "s2mel"),
    ],
)
def test_an_engine_gives_the_codes_and_mel_of_pefts_merge(
    checkpoint, repository, tmp_path, name, engine, precision, dora_for
):
    """TensorRT's graphs run in ONNX Runtime. In half precision the codes are forced, and logits compared."""
    merged = shutil.copytree(checkpoint(name), tmp_path / "merged")
    for part, layers in (("gpt", TALKER_LAYERS), ("s2mel", FLOW_LAYERS)):
        state = TensorFile(merged / f"{part}.pth").tensors
        model = with_adapter(state, layers, use_dora=part == dora_for)
        model.save_pretrained(tmp_path / part)
        (merged / f"{part}.pth").unlink()
        torch.save(merged_by_peft(model), merged / f"{part}.pth")
    base, target = repository(name, engine, precision), exports.target_of(engine, precision)
    base = with_specs(base, {}, s2mel=replace(base.manifest.s2mel, steps=3))
    rehearsal = Rehearsal(base.root, base.manifest, [0, 40, 50, 60, 1], 0)
    networks = {graph.name: graph.network for graph in load_graphs(opened(merged), target)[0]}
    expected = rehearsal.perform(NetworkDevice(networks.__getitem__))

    source = opened(checkpoint(name), adapters=[tmp_path / "gpt", tmp_path / "s2mel"])
    changed = [graph for graph in load_graphs(source, target)[0] if graph.name in ("gpt", "flow_step")]
    tuned = with_specs(base, write_graphs(changed, target, tmp_path / "graphs"))
    forced, tolerance = (None, 1e-4) if precision == "float32" else (expected, 1e-2)
    device = cpu_device(target)
    codes, logits = decode(replace(rehearsal, manifest=tuned.manifest), device, expected, forced)
    mel = replace(rehearsal, manifest=tuned.manifest).solve_again(device, expected)

    assert codes == expected.codes.tolist()
    assert relative_error(logits, expected.logits) < tolerance
    assert relative_error(mel, expected.mel) < tolerance
    untuned = {graph.name: graph.network for graph in graphs_of(name, target).values()}
    assert (
        relative_error(rehearsal.solve_again(NetworkDevice(untuned.__getitem__), expected), mel)
        > 5 * tolerance
    )


def test_whisper_hears_a_taught_word_only_with_the_adapter(checkpoint, repository, server, command, tmp_path):
    base, out = server("pocket"), tmp_path / "tuned"
    teach_new_word(repository("pocket"), base, tmp_path / "seasons")
    options = f"--checkpoint={checkpoint('pocket')}", f"--out={out}", "--engine=onnxruntime", "--device=cpu"
    with exports.keeping_traces():
        result = command("export", *options, "--adapter=seasons")
    assert result.returncode == 0, result.stderr
    assert "(LoRA) changed 8 tensors of the talker and 0 of S2Mel" in result.stdout
    assert f"Listen to {out / SAMPLE}" in result.stdout
    assert f"--adapter={tmp_path}/seasons/adapter_model.safetensors" in ExportedPart.all_in(out)[0].command

    (tmp_path / "lines.lst").write_text(f"new|We like {NEW_WORD} music.")
    judges = f"--whisper={whisper_folder()}", "--speaker-model=none"
    with Server(out, "--threads=1") as tuned:
        servers = f"--url={tuned.grpc}", f"--base={base.grpc}"
        result = command("evaluate", *servers, *judges, "--list=lines.lst", "--json=report.json")
    assert result.returncode == 0, result.stderr
    report = json.loads((tmp_path / "report.json").read_bytes())
    heard = {name: each["lines"][0]["heard"].lower() for name, each in report["settings"].items()}
    assert NEW_WORD in heard["fine-tune"] and NEW_WORD not in heard["base"]
    models = [report["method"][f"Model of {name}"].split(",")[0].rpartition(" ") for name in heard]
    assert [title for title, _, _ in models] == ["IndexTTS-2.5 + seasons", "IndexTTS-2.5"]
    assert models[0][2] != models[1][2]
    # The base says the same sentence, as the adapter changes none of its words.
    sample, spoken = read_clip(out / SAMPLE).samples, base.speak(SENTENCE, seed=0).audio
    assert len(sample) == pytest.approx(len(spoken), rel=0.05)
    assert sample.std() == pytest.approx(spoken.std(), rel=0.2)
