"""Which checkpoints are accepted, and how the others are refused."""

import argparse
import re
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from indextts_export.checkpoint import locate
from indextts_export.checkpoint.reader import Checkpoint
from indextts_export.errors import ExportError
from indextts_export.graphs.indextts import load_graphs
from indextts_export.graphs.target import Target
from indextts_export.repository import indextts
from testkit.conformance.kit import TINY
from tests.support.tiers import slow

BIGVGAN = "hf_cache/bigvgan/bigvgan_generator.pt"


def weights(directory):
    graphs, _ = load_graphs(Checkpoint(locate.from_directory(directory)))
    return {
        f"{graph.name}.{key}": value for graph in graphs for key, value in graph.network.state_dict().items()
    }


def rewrite(path, change, **options):
    content = torch.load(path, weights_only=True)
    changed = change(content)
    torch.save(content if changed is None else changed, path, **options)


def reconfigure(directory, change):
    config = yaml.safe_load((directory / "config.yaml").read_text())
    change(config)
    (directory / "config.yaml").write_text(yaml.safe_dump(config))


def under_a_model_key(directory):
    rewrite(directory / "gpt.pth", lambda gpt: {"model": gpt, "step": 5})


def wrapped_for_training(directory):
    def prefix(s2mel):
        s2mel["net"] = {
            name: {f"module.{k}": v for k, v in part.items()} for name, part in s2mel["net"].items()
        }

    rewrite(directory / "s2mel.pth", prefix)
    rewrite(
        directory / "gpt.pth",
        lambda gpt: {k.replace(".attn.", "._fsdp_wrapped_module.attn."): v for k, v in gpt.items()},
    )


def with_gpt2_leftovers(directory):
    names = ["gpt.wte.weight", "gpt.wpe.weight", "gpt.h.0.attn.bias", "gpt.h.0.attn.masked_bias"]
    rewrite(directory / "gpt.pth", lambda gpt: gpt | dict.fromkeys(names, torch.ones(3)))


def without_weight_norm(directory):
    def fold(file):
        state = file["generator"]
        for name in [name.removesuffix("_v") for name in state if name.endswith("weight_v")]:
            state[name] = torch._weight_norm(state.pop(f"{name}_v"), state.pop(f"{name}_g"), 0)

    rewrite(directory / BIGVGAN, fold)


def with_an_early_config(directory):
    paths = {"gpt_checkpoint": "/training/run7/epoch_3.pth", "s2mel_checkpoint": "/training/s2mel.pth"}
    reconfigure(directory, lambda config: config.update(paths, version=2.0))


def with_a_renamed_talker(directory):
    (directory / "gpt.pth").rename(directory / "tuned.pth")
    reconfigure(directory, lambda config: config.update(gpt_checkpoint="tuned.pth"))


def with_training_objects(directory):
    extra = {"args": argparse.Namespace(out=Path("runs")), "loss": np.float64(0.5), "history": np.arange(3)}
    rewrite(directory / "s2mel.pth", lambda s2mel: s2mel | extra)


def in_the_old_pickle_format(directory):
    rewrite(
        directory / "hf_cache/campplus_cn_common.bin", lambda _: None, _use_new_zipfile_serialization=False
    )


def with_an_old_hub_cache(directory):
    folder = directory / "hf_cache/models--funasr--campplus"
    (folder / "snapshots/abc").mkdir(parents=True)
    (folder / "refs").mkdir()
    (folder / "refs/main").write_text("abc")
    (directory / "hf_cache/campplus_cn_common.bin").rename(folder / "snapshots/abc/campplus_cn_common.bin")


@pytest.mark.parametrize("name", ["tiny-2.5", slow("tiny-2.0")])
@pytest.mark.parametrize(
    "quirk",
    [
        under_a_model_key,
        wrapped_for_training,
        with_gpt2_leftovers,
        without_weight_norm,
        with_an_early_config,
        with_a_renamed_talker,
        with_training_objects,
        in_the_old_pickle_format,
        with_an_old_hub_cache,
    ],
)
def test_a_quirk_changes_no_weight(checkpoint, checkpoint_copy, name, quirk):
    directory = checkpoint_copy(name)
    quirk(directory)

    assert locate.from_directory(directory).version == name.removeprefix("tiny-")
    torch.testing.assert_close(weights(directory), weights(checkpoint(name)), rtol=1e-6, atol=0)


@pytest.mark.parametrize("name", TINY)
def test_a_fine_tune_with_more_tokens_in_half_precision_loads(checkpoint_copy, name):
    directory, table = checkpoint_copy(name), torch.randn(5000, 72).half()
    rewrite(directory / "gpt.pth", lambda gpt: gpt | {"text_embedding.weight": table})
    torch.testing.assert_close(weights(directory)["prompt_embedder.text.weight"], table.float())


@pytest.mark.parametrize("misshapen", [False, True])
@pytest.mark.parametrize(
    ("name", "file", "path"),
    [
        ("tiny-2.5", "gpt.pth", "gpt.h.2.mlp.c_fc.weight"),
        ("tiny-2.5", "gpt.pth", "mel_head.bias"),
        ("tiny-2.5", "gpt.pth", "spk_emb_proj.weight"),
        ("tiny-2.5", "gpt.pth", "lang_embedding.weight"),
        ("tiny-2.5", "gpt.pth", "text_embedding.weight"),
        ("tiny-2.0", "gpt.pth", "speed_emb.weight"),
        ("tiny-2.0", "s2mel.pth", "net/gpt_layer/2.weight"),
        ("tiny-2.5", "s2mel.pth", "net/cfm/estimator.wavenet.in_layers.1.conv.conv.weight_g"),
        ("tiny-2.5", "s2mel.pth", "net/cfm/estimator.transformer.layers.4.skip_in_linear.weight"),
        ("tiny-2.5", "codec.pth", "model/decoder.0.convnext.1.gamma"),
        ("tiny-2.5", BIGVGAN, "generator/resblocks.17.convs2.2.weight_v"),
        ("tiny-2.5", "hf_cache/campplus_cn_common.bin", "xvector.block2.tdnnd4.linear1.weight"),
        ("tiny-2.5", "wav2vec2bert_stats.pt", "var"),
    ],
)
def test_a_missing_or_misshapen_tensor_is_refused_by_name(
    checkpoint_copy, tmp_path, name, file, path, misshapen
):
    def damage(node):
        *parents, leaf = path.split("/")
        for parent in parents:
            node = node[parent]
        tensor = node.pop(leaf)
        if misshapen:
            node[leaf] = tensor[: len(tensor) // 2].clone()

    directory = checkpoint_copy(name)
    rewrite(directory / file, damage)
    tensor = re.sub("^(model|generator)/", "", path)
    with pytest.raises(
        ExportError,
        match=re.escape(f"{file}: tensor '{tensor}' {'has shape' if misshapen else 'is missing'}"),
    ):
        indextts.export(locate.from_directory(directory), tmp_path / "out", Target())
    assert [entry.name for entry in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickle_that_would_run_code_is_refused_and_not_run(checkpoint_copy, tmp_path, zipped):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    directory = checkpoint_copy("tiny-2.5")
    rewrite(
        directory / "codec.pth", lambda codec: codec | {"hook": Trap()}, _use_new_zipfile_serialization=zipped
    )
    with pytest.raises(ExportError, match=r"codec\.pth .*objects"):
        weights(directory)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "file",
    [
        "gpt.pth",
        "feat1.pt",
        "hf_cache/w2v-bert-2.0/model.safetensors",
        "hf_cache/bigvgan/config.json",
        "bpe.model",
    ],
)
@pytest.mark.parametrize("damage", ["cut", "empty", "pointer"])
def test_a_damaged_file_is_named(checkpoint_copy, tmp_path, file, damage):
    directory = checkpoint_copy("tiny-2.0")
    whole = (directory / file).read_bytes()
    pointer = b"version https://git-lfs.github.com/spec/v1\n"
    (directory / file).write_bytes(
        {"cut": whole[: len(whole) // 2], "empty": b"", "pointer": pointer}[damage]
    )
    with pytest.raises(ExportError, match=re.escape(file)):
        indextts.export(locate.from_directory(directory), tmp_path / "out", Target())


def test_a_renamed_file_that_is_absent_is_not_replaced_by_the_usual_one(checkpoint_copy):
    directory = checkpoint_copy("tiny-2.5")
    reconfigure(directory, lambda config: config.update(gpt_checkpoint="tuned.pth"))
    with pytest.raises(ExportError, match=r"tuned\.pth is missing"):
        locate.from_directory(directory)


def test_another_architecture_is_refused(checkpoint_copy):
    directory = checkpoint_copy("tiny-2.5")
    reconfigure(directory, lambda config: config["s2mel"]["DiT"].update(is_causal=True))
    with pytest.raises(ExportError, match=r"'s2mel\.DiT\.is_causal' is True"):
        weights(directory)


def test_the_wrong_version_is_refused(checkpoint):
    with pytest.raises(ExportError, match=r"holds IndexTTS-2\.0, but --model asks for 2\.5"):
        locate.from_directory(checkpoint("tiny-2.0"), "2.5")
