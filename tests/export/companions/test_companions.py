"""The companions' checkpoints, and their graphs on each engine, without a server."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from indextts_export.checkpoint.tensor_file import TensorFile
from indextts_export.companions import personaplex
from indextts_export.errors import ExportError
from indextts_export.networks.attention import CachedAttention
from indextts_runtime.errors import SetupError
from indextts_runtime.manifest.discovery import load_manifests
from testkit import exports
from testkit.conformance.companions import (
    COMPANIONS,
    DEPFORMER,
    Direct,
    assert_matches,
    causal,
    forced,
    row_of,
)
from testkit.conformance.kit import error, recordings
from tests.support.stand_ins import BoundOnCpu

FRAMES = recordings("depformer_tiny")
QKV = "depformer.layers.1.self_attn.in_proj_weight"


def load_changed(name, folder, changes):
    """Each change is a new shape for a tensor, or None to drop it."""
    recipe, options = COMPANIONS[name]
    tensors = load_file(recipe.locate(exports.checkpoint(name)))
    tensors |= {key: shape and torch.ones(shape) for key, shape in changes.items()}
    save_file({key: x for key, x in tensors.items() if x is not None}, path := folder / recipe.files[0])
    return recipe.load(TensorFile(path, only=recipe.prefixes), **options)[0]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("name", "tensor", "shape", "message"),
    [
        ("flow_encoder", "flow.encoder.up_encoders.3.norm_ff.bias", None, "is missing"),
        (
            "flow_encoder",
            "flow.input_embedding.weight",
            [6560, 512],
            r"has shape \[6560, 512\], expected \[6561",
        ),
        ("depformer_tiny", "linears.12.weight", None, "is missing"),
        ("depformer_tiny", QKV, [1536, 64], r"has shape \[1536, 64\], expected \[3072, 64\]"),
        ("depformer_tiny", "depformer_emb.14.weight", [512, 64], r"has shape \[512, 64\], expected \[513"),
        ("depformer_tiny_8step", "depformer_emb.7.weight", None, "is missing"),
    ],
)
def test_a_missing_or_misshapen_tensor_is_refused_by_name(tmp_path, name, tensor, shape, message):
    with pytest.raises(ExportError, match=f"'{tensor}' {message}"):
        load_changed(name, tmp_path, {tensor: shape})


@pytest.mark.heavy
def test_a_file_of_8_steps_keeps_the_later_entries_that_it_has(tmp_path):
    graphs = load_changed("depformer_tiny_8step", tmp_path, {"linears.9.weight": [512, 64]})
    heads = [graph.network.head.weight for graph in graphs[:16]]
    assert heads[9].eq(1).all() and heads[10].equal(heads[2])


def test_the_main_model_in_the_same_file_is_never_read(checkpoint, tmp_path):
    content, unused = (checkpoint("depformer_tiny") / "model.safetensors").read_bytes(), 1 << 40
    end = 8 + int.from_bytes(content[:8], "little")
    place = [len(content) - end, len(content) - end + unused]
    main = {"transformer.weight": {"dtype": "BF16", "shape": [unused // 2], "data_offsets": place}}
    header = json.dumps(json.loads(content[8:end]) | main).encode()
    with (path := tmp_path / "model.safetensors").open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header + content[end:])
        file.truncate(file.tell() + unused)  # A hole, which takes no space.
    try:
        graphs, _ = personaplex.load_graphs(TensorFile(path, only=personaplex.PERSONAPLEX.prefixes))
    finally:
        path.unlink()
    assert {part.heads for part in graphs[0].network.modules() if isinstance(part, CachedAttention)} == {16}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model=personaplex", "--heads=5"], "--heads must divide the depformer's width of 64"),
        (["--model=chatterbox"], "it has no s3gen.safetensors"),
        (["--model=chatterbox", "--heads=2"], "--heads is only for --model personaplex"),
        (["--model=personaplex", "--emotion-text"], "--emotion-text is only for IndexTTS"),
    ],
)
def test_wrong_options_are_refused_and_leave_nothing(command, checkpoint, tmp_path, options, message):
    result = command("export", *options, "--checkpoint", checkpoint("depformer_tiny"), "--out", "repository")
    assert result.returncode == 1 and message in result.stderr
    assert not any(tmp_path.iterdir())


def test_a_partial_copy_or_a_newer_format_is_refused(exported, tmp_path):
    folder = shutil.copytree(exported("depformer_tiny"), tmp_path / "repository") / DEPFORMER
    manifest = json.loads((folder / "companion.json").read_text())
    (folder / "1/depformer_step_9.onnx.data").write_bytes(b"half")
    with pytest.raises(SetupError, match=r"step_9\.onnx\.data is missing or has the wrong size"):
        load_manifests(folder.parent)
    (folder / "companion.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(SetupError, match="format version 99"):
        load_manifests(folder.parent)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "precision", "device"),
    [("torch", "float32", None), ("torch", "bfloat16", None), ("onnxruntime", "float16", BoundOnCpu)],
)
def test_each_engine_and_precision_matches_the_recordings(exported, engine, precision, device):
    """The flow encoder meets half precision with hostile weights, and in TensorRT."""
    model, cases = Direct(exported("depformer_tiny", engine, precision), device and device()), FRAMES.values()
    answers = model.run([(row_of if precision == "float32" else forced)(case) for case in cases])
    found = [assert_matches(*pair, precision) for pair in zip(answers, cases, strict=True)]
    print(f"largest difference: {max(found):.1e}")


@pytest.mark.slow
def test_int8_stays_near_the_recordings_and_ignores_its_neighbours(exported):
    model, cases = Direct(exported("depformer_tiny", preset="int8")), FRAMES.values()
    for together, case in zip(model.run([*map(forced, cases)]), cases, strict=True):
        found = error(together["logits"], causal(case)[1])
        beside = error(together["logits"], model.run([forced(case)])[0]["logits"])
        print(f"relative error: {found:.1e}, and {beside:.1e} from its result alone")
        assert 1e-3 < found < 0.05 and beside < found


@pytest.mark.slow
def test_heads_too_small_for_the_fused_attention_still_export(command, checkpoint, tmp_path):
    source = checkpoint("depformer_tiny")
    with exports.keeping_traces():
        result = command("export", "--model=personaplex", "--checkpoint", source, "--out=repository")
    assert result.returncode == 0
    logits = Direct(tmp_path / "repository").run([row_of(FRAMES["all"])])[0]["logits"]
    # The first step attends to itself alone, so only there do the heads not matter.
    assert error(logits[0], FRAMES["all"]["logits"][0]) < 1e-5 < error(logits[1], FRAMES["all"]["logits"][1])
