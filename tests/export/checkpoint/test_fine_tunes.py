"""Fine-tunes in the forms that people publish, each written here by the library that writes it."""

import json
import re
from collections import defaultdict
from dataclasses import replace
from functools import cache

import pytest
import torch
import yaml
from omegaconf import OmegaConf
from safetensors.torch import load_file, save_file
from torch import nn

from indextts_cli.main import build_parser
from indextts_export.checkpoint.fine_tune_files import find_fine_tune
from indextts_export.checkpoint.tensor_file import TensorFile
from indextts_export.errors import ExportError
from indextts_export.graphs.target import Target
from indextts_export.parts import find_part
from indextts_export.repository.fine_tune import tuned_digest
from indextts_export.repository.indextts import fingerprint_of
from indextts_runtime.manifest.fine_tune import FineTune
from tests.support.fine_tunes import (
    FLOW_LAYERS,
    TALKER_LAYERS,
    files_of,
    merged_by_peft,
    opened,
    with_adapter,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")
LAYER = "gpt.h.0.attn.c_attn"


@pytest.fixture(scope="module")
def base(checkpoint):
    return checkpoint("pocket")  # It has the fewest tensors, and so opens soonest.


@pytest.fixture(scope="module")
def gpt(base):
    return {name: tensor.float() for name, tensor in TensorFile(base / "gpt.pth").tensors.items()}


@pytest.fixture(scope="module")
def flow(base):
    return under("cfm.", {name: x.float() for name, x in TensorFile(base / "s2mel.pth").tensors.items()})


@pytest.fixture(scope="module")
def adapted(gpt):
    """Gives PEFT's model with an adapter for the talker, which no test may change."""
    return cache(lambda dora=False: with_adapter(gpt, TALKER_LAYERS, use_dora=dora))


@pytest.fixture
def folder(base, tmp_path):
    """Gives a model directory of links, in which a test replaces a file."""
    for path in base.iterdir():
        (tmp_path / path.name).symlink_to(path)

    def replacing(name):
        (tmp_path / name).unlink()
        return tmp_path / name

    return replacing


def under(prefix, state):
    return {name.removeprefix(prefix): tensor for name, tensor in state.items() if name.startswith(prefix)}


def prefixed(prefix, state):
    return {prefix + name: tensor for name, tensor in state.items()}


def assert_has(file, expected):
    torch.testing.assert_close({name: file[name] for name in expected}, dict(expected), rtol=1e-5, atol=1e-6)


def saved(path, content):
    torch.save(content, path)
    return path


def low_rank_tensors(model):
    state = under("base_model.model.", model.state_dict())
    return {name.replace(".default", ""): tensor for name, tensor in state.items() if "lora_" in name}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"use_dora": True},
        {"use_rslora": True, "rank_pattern": {"c_fc": 2}, "alpha_pattern": {"h.1.attn.c_proj": 20}},
        {"bias": "lora_only", "modules_to_save": ["mel_head", "spk_emb_proj"]},
        {"target_modules": ["text_embedding", "mel_head"], "use_dora": True},
        {"target_modules": ["mel_head"], "lora_bias": True},
    ],
    ids=lambda settings: "-".join(settings),
)
def test_a_talkers_adapter_is_merged_as_peft_merges_it(base, gpt, tmp_path, settings):
    model = with_adapter(gpt, TALKER_LAYERS, **settings)
    model.save_pretrained(tmp_path, save_embedding_layers=False)
    source, expected = opened(base, adapters=[tmp_path]), merged_by_peft(model)
    assert_has(source.gpt, expected)
    (change,) = source.changes
    assert change.talker == sum(not torch.equal(gpt[name], expected[name]) for name in gpt) > 0
    assert change.flow == 0


@pytest.mark.parametrize(("root", "use_dora"), [("", False), ("estimator.", True)])
def test_a_flow_models_adapter_is_merged_whichever_module_was_wrapped(base, flow, tmp_path, root, use_dora):
    model = with_adapter(under(root, flow), FLOW_LAYERS, use_dora=use_dora)
    model.save_pretrained(tmp_path, safe_serialization=use_dora)
    source = opened(base, adapters=[tmp_path])
    assert_has(source.s2mel, prefixed(f"cfm.{root}", merged_by_peft(model)))
    assert (source.changes[0].talker, source.changes[0].flow) == (0, len(FLOW_LAYERS))


def test_an_adapter_for_gpt2_alone_is_merged(base, gpt, tmp_path):
    model = with_adapter(under("gpt.", gpt), TALKER_LAYERS)
    model.save_pretrained(tmp_path)
    assert_has(opened(base, adapters=[tmp_path]).gpt, prefixed("gpt.", merged_by_peft(model)))


def test_strength_goes_from_the_base_to_the_merge(base, gpt, adapted, tmp_path):
    adapted().save_pretrained(tmp_path / "lora")
    adapted(True).save_pretrained(tmp_path / "dora")
    halfway = {name: (gpt[name] + whole) / 2 for name, whole in merged_by_peft(adapted()).items()}
    both = [tmp_path / "lora", tmp_path / "dora"]
    assert_has(opened(base, adapters=both, strengths=[0.5, 0]).gpt, halfway)
    with pytest.raises(ExportError, match="once for each --adapter"):
        opened(base, adapters=both, strengths=[1, 1, 1])


def test_a_pickled_adapter_with_its_own_settings_and_trained_rows(base, gpt, adapted, tmp_path):
    rows = {"lang_embedding.weight": gpt["lang_embedding.weight"] + 1}
    matrices = {name.removesuffix(".weight"): x for name, x in low_rank_tensors(adapted()).items()}
    trainable = prefixed("base.", matrices | rows | {"text_head.bias": torch.ones(3)})
    spec = {"lora": {"rank": 4, "alpha": 6.0}, "text_rows": []}
    saved(tmp_path / "adapter.pt", {"step": 9, "adapter_spec": spec, "trainable": trainable})
    assert_has(opened(base, adapters=[tmp_path]).gpt, merged_by_peft(adapted()) | rows)


def test_a_trained_layer_that_is_saved_beside_the_adapter_is_applied_too(base, gpt, adapted, tmp_path):
    table = gpt["lang_embedding.weight"] + 1
    content = {"state_dict": low_rank_tensors(adapted()), "lang_embedding": {"weight": table}}
    path = saved(tmp_path / "adapter.pt", content | {"losses": torch.ones(9)})
    expected = merged_by_peft(adapted()) | {"lang_embedding.weight": table}
    assert_has(opened(base, adapters=[path], alpha=6).gpt, expected)


def test_safetensors_with_their_settings_in_the_header_and_the_flow_beside(
    base, gpt, flow, adapted, tmp_path
):
    def save(name, model, whole):
        tensors = low_rank_tensors(model).items()
        renamed = {name.replace("_vector.weight", ""): tensor for name, tensor in tensors}
        header = {"rank": "4", "alpha": "6.0", "base_model": "IndexTeam/IndexTTS-2.5"}
        save_file(renamed | prefixed("full.", whole), tmp_path / name, header)

    whole = {"spk_emb_proj.bias": gpt["spk_emb_proj.bias"] + 1}
    decoder = with_adapter(under("estimator.", flow), ["wqkv"], use_dora=True)
    save("anna.safetensors", adapted(True), whole)
    save("anna.s2mel.safetensors", decoder, {})

    source = opened(base, adapters=[tmp_path])
    assert_has(source.gpt, merged_by_peft(adapted(True)) | whole)
    assert_has(source.s2mel, prefixed("cfm.estimator.", merged_by_peft(decoder)))
    assert source.files.fine_tune.names == ["anna"]
    apart = files_of(base, adapters=sorted(tmp_path.iterdir()), strengths=[0.5, 1])
    assert [each.strength for each in apart.adapters] == [0.5, 1]

    save("anna_epoch_1.safetensors", adapted(True), whole)
    with pytest.raises(ExportError, match=r"name one of them: anna\.safetensors, anna_epoch_1"):
        opened(base, adapters=[tmp_path])


def test_an_adapter_saved_inside_the_talker_stops_the_export_until_its_alpha_is_given(adapted, folder):
    path = saved(folder("gpt.pth"), {"state_dict": adapted(True).state_dict()})
    with pytest.raises(ExportError, match=rf"gpt\.pth: tensor '{LAYER}\.lora_A.*--adapter-alpha"):
        opened(path.parent)
    assert_has(opened(path.parent, alpha=6).gpt, merged_by_peft(adapted(True)))


def test_a_trainers_checkpoint_with_resized_tables_needs_its_vocabulary_and_no_config(base, gpt, tmp_path):
    grown = {
        name: torch.randn(5000, 128) for name in ("text_embedding.weight", "text_pos_embedding.emb.weight")
    }
    optimizer = torch.optim.AdamW([weight := nn.Parameter(torch.ones(2))])
    weight.sum().backward()
    optimizer.step()
    state = gpt | grown | {"text_head.weight": torch.ones(5000, 128), "gpt.wte.weight": torch.ones(2)}
    content = {"model": state, "optimizer": optimizer.state_dict(), "scaler": None, "losses": torch.ones(9)}
    path = saved(tmp_path / "model_step9.pth", content)

    with pytest.raises(ExportError, match=r"has 5000 rows .* --tokenizer"):
        opened(base, gpt=path)
    source = opened(base, gpt=path, tokenizer=next(base.glob("*.tiktoken")))
    assert_has(source.gpt, gpt | grown)
    assert (source.gpt_size.text_ids, source.gpt_size.text_positions) == (5000, 5000)
    assert source.changes[0].talker == 2


@pytest.mark.parametrize("layers", [1, 3])
def test_a_talker_alone_is_laid_over_the_base_at_its_own_depth(base, gpt, tmp_path, layers):
    state = {name: tensor + 1 for name, tensor in gpt.items() if not name.startswith("gpt.h.")}
    for layer in range(layers):
        state |= prefixed(f"gpt.h.{layer}.", under("gpt.h.1.", gpt))
    source = opened(base, gpt=saved(tmp_path / "gpt.pth", {"model": state}))
    assert_has(source.gpt, state)
    assert source.gpt_size.layers == layers


def test_a_file_with_only_the_trained_tensors_keeps_the_others(base, gpt, tmp_path):
    trained = {"gpt.h.0.ln_1.weight": gpt["gpt.h.0.ln_1.weight"].half() + 1}
    save_file(trained, tmp_path / "tuned.safetensors")
    source = opened(base, gpt=tmp_path)
    assert_has(source.gpt, gpt | {name: tensor.float() for name, tensor in trained.items()})


def test_safetensors_work_wherever_a_pickle_does(base, checkpoint_copy):
    directory = checkpoint_copy("pocket")
    for path in [path for suffix in ("pth", "pt", "bin") for path in directory.rglob(f"*.{suffix}")]:
        tensors = {name or "matrix": x.clone() for name, x in TensorFile(path).tensors.items()}
        path.unlink()
        save_file(tensors, path if path.name == "codec.pth" else path.with_suffix(".safetensors"))
    converted, original = opened(directory), opened(base)
    for name in ("gpt", "s2mel", "codec", "campplus", "bigvgan", "w2v_statistics"):
        torch.testing.assert_close(getattr(converted, name).tensors, getattr(original, name).tensors)
    torch.testing.assert_close(converted.emotion_prototypes(), original.emotion_prototypes())
    assert converted.s2mel.shaped("net/length_regulator/content_in_proj.bias", (128,)).any()


def test_what_trainers_save_beside_the_weights_is_accepted_and_not_constructed(
    base, gpt, folder, monkeypatch
):
    settings = OmegaConf.load(base / "config.yaml")
    settings.merge_with({"out": "${version}/${oc.env:HOME}", "rates": [1e-4, None]})
    extras = {"config": settings, "torch": torch.__version__, "counts": defaultdict(int, steps=3)}
    wrapped = {name.replace(".c_attn.", ".c_attn.base_layer."): tensor for name, tensor in gpt.items()}
    path = saved(folder("gpt.pth"), {"state_dict": prefixed("model.", wrapped)} | extras)
    monkeypatch.setattr(type(settings), "__setstate__", lambda *_: pytest.fail("it was constructed"))
    assert_has(opened(path.parent).gpt, gpt)


def test_weight_norm_as_todays_torch_saves_it_is_folded(tmp_path):
    layer = nn.utils.parametrizations.weight_norm(nn.Conv1d(3, 4, 5))
    layer.parametrizations.weight.original0.data *= 2
    file = TensorFile(saved(tmp_path / "g.pt", {"generator": prefixed("conv_pre.", layer.state_dict())}))
    torch.testing.assert_close(file["conv_pre.weight"], layer.weight.detach())


@pytest.mark.parametrize("is_the_base", [True, False])
@pytest.mark.parametrize(
    "name",
    [
        f"{LAYER}.ia3_l",
        f"{LAYER}.weight_scale",
        f"{LAYER}.lora_A.weight",
        f"{LAYER}.lora_E",
        "gpt.h.0.bottleneck.down.weight",
        "mel_head.hada_w1_a",
        "prompt_encoder.embedding.weight",
    ],
)
def test_a_trained_change_that_is_not_applied_stops_the_export_by_name(base, gpt, folder, name, is_the_base):
    path = saved(folder("gpt.pth"), gpt | {name: torch.ones(2, 2)})
    with pytest.raises(ExportError, match=re.escape(f"gpt.pth: tensor '{name}'")):
        opened(path.parent, alpha=1) if is_the_base else opened(base, gpt=path, alpha=1)


@pytest.mark.parametrize(
    ("settings", "rename", "message"),
    [
        ({}, ("h.1.", "h.7."), r"'gpt\.h\.7\..*' belongs to no layer"),
        ({}, ("attn.c_attn", "ln_1"), "does not fit"),
        ({}, ("c_fc.lora_B", "c_fc.lora_Z"), "needs a matrix lora_A and a matrix lora_B"),
        ({"use_dora": True}, ("", ""), "has no magnitude"),
        ({"peft_type": "ADALORA"}, ("", ""), "'peft_type' is 'ADALORA'"),
        ({"init_lora_weights": "pissa"}, ("", ""), "also changed the base"),
        ({"alora_invocation_tokens": [5]}, ("", ""), "cannot be merged"),
    ],
)
def test_an_adapter_that_cannot_be_merged_is_refused(base, adapted, tmp_path, settings, rename, message):
    adapted().save_pretrained(tmp_path)
    config, weights = tmp_path / "adapter_config.json", tmp_path / "adapter_model.safetensors"
    config.write_text(json.dumps(json.loads(config.read_bytes()) | settings))
    save_file({name.replace(*rename): x.clone() for name, x in load_file(weights).items()}, weights)
    with pytest.raises(ExportError, match=message):
        opened(base, adapters=[tmp_path])


def test_a_fine_tune_of_the_other_version_is_refused(base, checkpoint, tmp_path):
    options = FineTune(gpt=str(checkpoint("tiny-2.0")))
    for model, directory in ((None, base), ("2.5", None)):
        with pytest.raises(ExportError, match=r"made from IndexTTS-2\.0, and the base is IndexTTS-2\.5"):
            find_part(model, directory, [], tmp_path, print, fine_tune=options)


@pytest.mark.parametrize("name", ["absent", "runs/absent.pth", "/absent/gpt.pth", "present/absent"])
def test_a_mistyped_path_is_not_sought_on_the_hub(tmp_path, monkeypatch, name):
    (tmp_path / "present").mkdir()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ExportError, match=f"--gpt {name} does not exist"):
        find_fine_tune(FineTune(gpt=name))


def test_languages_are_declared_by_the_config_or_the_option(base, folder):
    config = yaml.safe_load((base / "config.yaml").read_bytes())
    path = folder("config.yaml")
    path.write_text(yaml.safe_dump(config) + "languages: [en, no, vi-VN, zh-TW]\ndefault_language: vi\n")
    assert opened(path.parent).languages == ["vi", "en", "no", "zh-hant"]
    assert opened(base, gpt=path.parent).languages == ["vi", "en", "no", "zh-hant"]
    assert opened(path.parent, languages=["TR"]).languages == ["tr"]
    with pytest.raises(ExportError, match="'hindi' is not the code of a language"):
        opened(base, languages=["hindi"])


def test_each_option_changes_the_digest_and_the_fingerprint_and_is_given_again(base, adapted, tmp_path):
    for name, dora in (("hindi/checkpoint-500", False), ("other", True)):
        adapted(dora).save_pretrained(tmp_path / name)
    hindi = {"adapters": [tmp_path / "hindi/checkpoint-500"]}
    others = [{"strengths": [0.5]}, {"languages": ["hi", "en"]}, {"adapters": [tmp_path / "other"]}]
    found = [files_of(base, **hindi | other) for other in [{}, *others]]
    assert len({tuned_digest("0" * 12, files) for files in found}) == len(found)
    assert len({fingerprint_of(files, Target()) for files in [files_of(base), *found]}) == len(found) + 1
    assert found[0].fine_tune.names == ["hindi"]

    options = replace(found[2].fine_tune, gpt="a b", strengths=[0.0], alpha=0.0, letter_case="keep")
    parsed = build_parser().parse_args(["export", "--out=x", *options.arguments])
    again = (
        parsed.adapter,
        parsed.adapter_strength,
        parsed.adapter_alpha,
        parsed.languages,
        parsed.letter_case,
    )
    assert FineTune(parsed.gpt, parsed.tokenizer, *again) == options
