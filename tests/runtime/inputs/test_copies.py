"""Every copy of the table of inputs agrees with it."""

import json
import re
import shutil
from typing import get_args, get_type_hints

import pytest
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2

from indextts_cli.commands.arguments import controls_of
from indextts_cli.main import build_parser
from indextts_client.inputs import speech_inputs
from indextts_export.graphs.limits import GRAPH_LIMITS
from indextts_export.graphs.target import Target
from indextts_protocol.table import EMOTIONS, TABLE, Inputs
from indextts_runtime.inputs.params import FlowParams, SamplingParams
from testkit.conformance.kit import FULL, KIT
from testkit.paths import CHECKOUT
from tools import generate_inputs
from tools.generate_inputs import GENERATED, regenerated

CONTROLS = [name for name, entry in TABLE.items() if not entry.required]
WEB = CHECKOUT / "gateway/indextts_gateway/web"


def configured_inputs(model):
    """Returns each input's type and shape, as Triton's own schema parses the model's config."""
    text = (CHECKOUT / "model_repository" / model / "config.pbtxt").read_text()
    config = text_format.Parse(text, model_config_pb2.ModelConfig())
    return {
        tensor.name: (model_config_pb2.DataType.Name(tensor.data_type), list(tensor.dims))
        for tensor in config.input
    }


@pytest.mark.parametrize("path", GENERATED)
def test_a_generated_file_is_up_to_date(path):
    assert (CHECKOUT / path).read_text() == regenerated(path), "run: python -m tools.generate_inputs"


def test_the_command_writes_only_the_files_that_are_stale(tmp_path, monkeypatch, capsys):
    for path in GENERATED:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / path, tmp_path / path)
    stale = "model_repository/tts_stream/config.pbtxt"
    (tmp_path / stale).write_text(regenerated(stale, {"text": TABLE["text"]}))
    monkeypatch.setattr(generate_inputs, "CHECKOUT", tmp_path)

    generate_inputs.main()

    assert capsys.readouterr().out == f"Wrote {stale}\n"
    assert (tmp_path / stale).read_text() == (CHECKOUT / stale).read_text()


@pytest.mark.parametrize("path", GENERATED)
def test_a_new_input_reaches_each_generated_file(path):
    assert "loudness_db" in regenerated(path, TABLE | {"loudness_db": TABLE["cfg_rate"]})


@pytest.mark.parametrize(
    ("model", "names"),
    [
        ("text_frontend", ["text", "lang", "max_text_tokens_per_segment", "text_normalization"]),
        ("talker", list(SamplingParams().tensors())),
        ("gpt_decoder", list(SamplingParams().tensors())),
        ("s2mel", list(FlowParams().tensors())),
    ],
)
def test_an_inner_model_takes_the_inputs_that_are_passed_on_to_it(model, names):
    outer, inner = configured_inputs("tts"), configured_inputs(model)
    assert {name: inner.get(name) for name in names} == {name: outer[name] for name in names}


@pytest.mark.parametrize("name", TABLE)
def test_an_attributes_type_suits_its_input(name):
    entry, hint = TABLE[name], get_type_hints(Inputs)[name]
    expected = {"STRING": str, "CLIP": bytes, "BOOL": bool, "FP32": float}.get(entry.kind, int)
    if entry.length > 1:
        expected = list[expected]
    if entry.default is None and not entry.required:
        assert get_args(hint) == (expected, type(None))
    else:
        assert hint is expected and (entry.required or type(entry.default) is expected)


@pytest.mark.parametrize("name", [name for name in CONTROLS if not TABLE[name].is_text])
def test_the_command_line_sends_each_control_with_its_type(name, tmp_path):
    entry, flag = TABLE[name], "--" + name.replace("_", "-")
    (clip := tmp_path / "clip.wav").write_bytes(b"audio")
    values = {"BOOL": [], "STRING": ["word"], "CLIP": [str(clip)]}.get(entry.kind, ["1"] * entry.length)
    if name == "glossary":  # It is the one string that is read from a file.
        values = [str(clip)]
    arguments = build_parser().parse_args(
        ["speak", "Hi.", "--voice" if name == "ref_audio" else flag, *values]
    )

    tensors = speech_inputs("Hi.", controls_of(arguments))

    dtype = {"BYTES": "object", "FP32": "float32"}.get(entry.datatype, entry.datatype.lower())
    assert set(tensors) == {"text", name}
    assert (tensors[name].dtype, tensors[name].shape) == (dtype, (entry.length,))


@pytest.mark.parametrize("name", FULL)
def test_the_bounds_are_those_of_the_official_checkpoints(name):
    files = json.loads((KIT / "manifests" / f"{name}.json").read_bytes())["files"]
    gpt = files["config.yaml"]["content"]["gpt"]
    assert TABLE["max_mel_tokens"].high == gpt["max_mel_tokens"]
    assert TABLE["max_text_tokens_per_segment"].high == gpt["max_text_tokens"]
    assert TABLE["num_beams"].high == GRAPH_LIMITS.max_beams
    assert TABLE["duration_factor"].high == GRAPH_LIMITS.max_duration_factor


def test_the_default_steps_are_those_of_the_presets():
    exact, fast = (Target("onnxruntime", "float32", "cpu", preset).solver[0] for preset in ("exact", "fast"))
    assert TABLE["diffusion_steps"].default == exact
    assert TABLE["diffusion_steps"].default_in_words.startswith(f"{exact}, or {fast} with the `fast` preset")


def test_the_web_page_keeps_to_the_ranges():
    page, script = (WEB / "index.html").read_text(), (WEB / "settings.js").read_text()
    pace = TABLE["duration_factor"]
    assert f'id="pace" min="{1 / pace.high:g}" max="{1 / pace.low:g}"' in page
    assert f'id="description" maxlength="{TABLE["emo_text"].high}"' in page
    assert re.search(f'id="seed" .* max="{TABLE["seed"].high}"', page)
    assert f"EMOTIONS = {json.dumps([emotion.title() for emotion in EMOTIONS])}" in script
    assert f"max: {TABLE['emo_vector'].high}," in script and f"/ {TABLE['text'].high:,}`" in script
