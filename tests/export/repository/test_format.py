"""A repository of another format is refused, with the commands that export it again."""

import hashlib
import json
import re
import shlex
from dataclasses import fields, is_dataclass
from pathlib import Path

import pytest

from indextts_cli.main import build_parser
from indextts_export.checkpoint.revisions import PINS, WHISPER
from indextts_export.repository.part import model_folders
from indextts_export.repository.source import source_of
from indextts_runtime.errors import SetupError
from indextts_runtime.manifest import manifests, specs
from indextts_runtime.manifest.exported_parts import UNKNOWN_CHECKPOINT, check_format
from indextts_runtime.manifest.manifests import FORMAT, FORMAT_VERSION, OptionalManifest, Source

# The format version, and the digest of what it stands for.
PINNED = (5, "ce01f289774e6259")
TARGET = {"engine": "torch", "precision": "bfloat16", "device": "cuda", "preset": "fast"}
DEPFORMER_GRAPHS = {"depformer_step_0": {"state": {"keys_0": ["frames", 2, 16, 8]}}}
COMMIT = "0123456789" * 4


def write_manifest(root, model, version, **content):
    is_indextts = model[0].isdigit()
    path = root / "manifest.json" if is_indextts else root / model / "companion.json"
    header = {"format": FORMAT if is_indextts else OptionalManifest.FORMAT, "format_version": version}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(header | {"model": model} | TARGET | content))


def refusal(root):
    with pytest.raises(SetupError) as raised:
        check_format(root)
    return str(raised.value)


def commands_in(message):
    """Gives each command as the command line would read it from a shell."""
    lines = re.findall(r"^  indextts-triton (.*)", message, re.MULTILINE)
    return [build_parser().parse_args(shlex.split(line)) for line in lines]


@pytest.mark.parametrize("version", [FORMAT_VERSION - 1, FORMAT_VERSION + 1])
def test_each_part_gets_the_command_that_made_it(tmp_path, version):
    root, own = tmp_path / "it's $HOME", Path("/my models/it's; mine")
    official = {"checkpoint": "", "revisions": [f"funasr/campplus={COMMIT}"]}
    local = {"checkpoint": str(own), "revisions": []}
    write_manifest(root, "2.0", version, source=official, emotion_text=True)
    write_manifest(root, "aligner", version, source=local, engine="onnxruntime")
    write_manifest(root, "chatterbox_flow_encoder", version, source=official | {"revisions": []})
    write_manifest(root, "personaplex_depformer", version, source=local, graphs=DEPFORMER_GRAPHS)

    message = refusal(root)

    assert f"only format version {FORMAT_VERSION}, and IndexTTS-2.0 has version {version}" in message
    assert UNKNOWN_CHECKPOINT not in message
    common = TARGET | {"out": root, "checkpoint": None, "revision": [], "emotion_text": False, "heads": None}
    assert [{name: getattr(each, name) for name in [*common, "model"]} for each in commands_in(message)] == [
        common | {"model": "2.0", "emotion_text": True, "revision": official["revisions"]},
        common | {"model": "aligner", "checkpoint": own, "engine": "onnxruntime"},
        common | {"model": "chatterbox"},
        common | {"model": "personaplex", "checkpoint": own, "heads": 2},
    ]


@pytest.mark.parametrize("content", [{}, {"source": None}, {"source": {"checkpoint": 7, "revisions": []}}])
def test_an_unrecorded_checkpoint_is_asked_for_and_never_downloaded(tmp_path, content):
    write_manifest(tmp_path, "2.5", 1, **content)
    message = refusal(tmp_path)
    assert [each.checkpoint for each in commands_in(message)] == [Path(UNKNOWN_CHECKPOINT)]
    assert f"Replace {UNKNOWN_CHECKPOINT} with" in message and "leave out --checkpoint" in message


@pytest.mark.parametrize("words", [["serve"], ["read", "Hi."], ["doctor", "--no-server"]])
def test_a_command_refuses_a_repository_for_one_part_and_names_only_that(command, tmp_path, words):
    write_manifest(tmp_path / "repository", "2.5", FORMAT_VERSION)
    write_manifest(tmp_path / "repository", "aligner", 4)
    result = command(*words, "--repository=repository")
    assert result.returncode == 1
    (again,) = commands_in(result.stdout + result.stderr)
    assert (again.model, again.out) == ("aligner", tmp_path / "repository")


def test_a_source_names_the_hub_only_if_export_would_download_the_same_files():
    def source(*repositories_and_commits, local=()):
        files = [
            Path(f"/cache/models--{name.replace('/', '--')}/snapshots/{commit}/weights")
            for name, commit in repositories_and_commits
        ]
        return source_of(Path("mine"), [*files, *local], [WHISPER])

    mine = str(Path.cwd() / "mine")
    assert source((WHISPER, PINS[WHISPER])) == Source("", [])
    assert source((WHISPER, COMMIT)) == Source("", [f"{WHISPER}={COMMIT}"])
    assert source(("me/fine-tuned", COMMIT)) == Source(mine, [])
    assert source((WHISPER, COMMIT), local=[Path("mine/weights")]) == Source(mine, [f"{WHISPER}={COMMIT}"])


def test_the_format_version_rises_with_the_models_and_the_manifests_keys():
    """Today's runtime serves a repository's own configs and model.py files, so those belong to the format."""
    files = sorted([*model_folders().rglob("*.pbtxt"), *model_folders().rglob("*.py")])
    models = [
        (str(path.relative_to(model_folders())), re.sub(r"#.*", "", path.read_text(encoding="utf-8")).split())
        for path in files
    ]
    classes = {name: each for name, each in (vars(specs) | vars(manifests)).items() if is_dataclass(each)}
    keys = sorted(sorted(field.name for field in fields(each)) for each in classes.values())
    digest = hashlib.sha256(repr([models, keys]).encode()).hexdigest()[:16]
    assert (FORMAT_VERSION, digest) == PINNED, (
        "The format has changed. If its version has been released, raise FORMAT_VERSION. Then update PINNED"
    )
