"""Exporting again keeps what the user added: optional parts, the emotion model, files and edits."""

import json
import shutil

import pytest
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

from indextts_export.checkpoint import locate
from indextts_export.checkpoint.files import QWEN_FOLDER
from indextts_export.companions import recipe
from indextts_export.companions.personaplex import PERSONAPLEX
from indextts_export.errors import ExportError
from indextts_export.graphs.target import Target
from indextts_export.parts import find_part
from indextts_export.refresh import refresh_parts
from indextts_export.repository.edits import editable_digests
from indextts_export.repository.fingerprint import fingerprint
from indextts_export.repository.staging import staged
from indextts_runtime.emotion.from_text import QWEN
from indextts_runtime.manifest.exported_parts import UNKNOWN_CHECKPOINT, check_format
from indextts_runtime.manifest.manifests import FORMAT, FORMAT_VERSION, OptionalManifest
from testkit import exports

DEPFORMER = PERSONAPLEX.model
CONFIG, VOICE = "tts/config.pbtxt", "tts/1/default_voice.wav"
OLDER = {"format_version": FORMAT_VERSION - 1}
COMMIT = "0123456789" * 4


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def edit_manifest(root, **changes):
    path = root / DEPFORMER / "companion.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


@pytest.fixture
def root(exported, tmp_path, monkeypatch):
    """Gives a repository with one companion, on a machine whose hub cache is empty."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    with exports.keeping_traces():
        yield shutil.copytree(exported("depformer_tiny"), tmp_path / "repository")


@pytest.fixture
def cache_as_official(checkpoint, tmp_path):
    """Puts the companion's weights into the hub's cache, with one tensor of its last step scaled."""

    def put(scale):
        folder = tmp_path / "hub" / f"models--{PERSONAPLEX.repository.replace('/', '--')}"
        write(folder, {"refs/main": COMMIT, f"snapshots/{COMMIT}/LICENSE": "The terms."})
        tensors = load_file(PERSONAPLEX.locate(checkpoint("depformer_tiny")))
        tensors["linears.15.weight"] *= scale
        save_file(tensors, folder / "snapshots" / COMMIT / PERSONAPLEX.files[0])

    return put


def test_a_current_part_needs_no_source(root, capsys):
    edit_manifest(root, source={"checkpoint": "/gone", "revisions": []})
    before = contents(root)
    refresh_parts(root)
    assert contents(root) == before and not any(capsys.readouterr())


def test_make_s_export_brings_a_companion_of_another_format_along(command, checkpoint, exported, root):
    shutil.copytree(exported("tiny-2.5"), root, dirs_exist_ok=True)
    before = OptionalManifest.load(root, DEPFORMER)
    edit_manifest(root, **OLDER)
    write(root, {"mine/config.pbtxt": "mine", f"{DEPFORMER}/warmup/hidden": "zeros"})
    export = ["export", f"--checkpoint={checkpoint('tiny-2.5')}", f"--out={root}", "--skip-if-current"]
    export += ["--engine=onnxruntime", "--device=cpu"]

    assert "cannot be served yet" in command(*export).stderr
    result = command(*export, "--refresh-parts")

    assert result.returncode == 0 and "cannot be served" not in result.stderr
    assert OptionalManifest.load(root, DEPFORMER) == before
    assert (root / "mine/config.pbtxt").exists() and (root / DEPFORMER / "warmup/hidden").exists()


def test_a_part_of_older_code_whose_source_is_gone_is_still_served(root, capsys):
    edit_manifest(root, exporter="older", source={"checkpoint": "/gone", "revisions": []})
    before = contents(root)
    refresh_parts(root)
    assert contents(root) == before
    warning = capsys.readouterr().err
    assert "It stays as it is" in warning and "--checkpoint=/gone" in warning


@pytest.mark.parametrize("source", ["/gone", "unrecorded", "unrecorded, with other weights cached"])
def test_a_part_that_can_be_neither_served_nor_found_is_set_aside(root, capsys, cache_as_official, source):
    is_recorded = source == "/gone"
    edit_manifest(root, **OLDER, source={"checkpoint": source, "revisions": []} if is_recorded else None)
    if "cached" in source:
        cache_as_official(scale=1.02)
    before = contents(root / DEPFORMER)

    refresh_parts(root)

    check_format(root)
    (place,) = root.parent.glob(f"repository.set-aside/*/{DEPFORMER}")
    assert contents(place) == before and not (root / DEPFORMER).exists()
    warning = capsys.readouterr().err
    assert f"moved to {place}" in warning and place.with_suffix(".txt").read_text() in warning
    assert f"--heads=2 --checkpoint={source if is_recorded else UNKNOWN_CHECKPOINT}" in warning


def test_official_weights_are_recognised_and_a_failed_export_loses_nothing(
    root, cache_as_official, monkeypatch
):
    def fail(graphs, target, folder):
        assert (folder / DEPFORMER / "config.pbtxt").exists()
        raise ExportError("the disk is full")

    edit_manifest(root, **OLDER, source=None)
    cache_as_official(scale=1)
    monkeypatch.setattr(recipe, "write_part", fail)
    before = contents(root)

    with pytest.raises(ExportError, match=rf"the disk is full\n.*unless you move {DEPFORMER} out of it"):
        refresh_parts(root)

    assert contents(root) == before and not list(root.parent.glob("*.set-aside"))


def test_indextts_is_never_set_aside(tmp_path):
    write(tmp_path, {"manifest.json": json.dumps({"format": FORMAT, "model": "2.5", **OLDER})})
    with pytest.raises(ExportError, match=f"cannot be served. To export again, run:\n.*{UNKNOWN_CHECKPOINT}"):
        refresh_parts(tmp_path)
    assert (tmp_path / "manifest.json").exists()


@pytest.mark.parametrize("is_asked_for", [False, True])
def test_the_emotion_model_is_taken_from_the_repository(checkpoint_copy, tmp_path, is_asked_for):
    """The fingerprint is the same, so the next export has the same files, and a current one is skipped."""
    directory, root = checkpoint_copy("tiny-2.5"), tmp_path / "repository"
    write(directory / QWEN_FOLDER, {"config.json": "{}", "model.safetensors": "weights"})
    with_it = fingerprint(locate.from_directory(directory, with_qwen=True), Target())
    shutil.copytree(directory / QWEN_FOLDER, root / QWEN)
    shutil.rmtree(directory / QWEN_FOLDER)

    def found(emotion_text):
        return find_part(None, directory, [], root, print, emotion_text).fingerprint(Target())

    assert found(is_asked_for) == with_it
    shutil.rmtree(root / "emotion_text")
    assert found(False) != with_it


@pytest.mark.parametrize(
    ("has_digests", "edits", "shipped", "expected"),
    [
        (True, {}, "new", {CONFIG: "new", VOICE: "new"}),
        (True, {CONFIG: "mine", VOICE: "me"}, "old", {CONFIG: "mine", VOICE: "me"}),
        (
            True,
            {CONFIG: "mine", VOICE: "me"},
            "new",
            {CONFIG: "new", f"{CONFIG}.previous": "mine", VOICE: "me"},
        ),
        (False, {}, "old", {CONFIG: "old", VOICE: "old"}),
        (
            False,
            {CONFIG: "mine", VOICE: "me"},
            "old",
            {CONFIG: "old", f"{CONFIG}.previous": "mine", VOICE: "me"},
        ),
    ],
)
def test_an_edit_is_kept_in_place_or_beside_the_new_file(
    tmp_path, capsys, has_digests, edits, shipped, expected
):
    def export(text, with_digests):
        with staged(root) as fresh:
            write(fresh, {CONFIG: text, VOICE: text})
            digests = {"editable_files": editable_digests(fresh)} if with_digests else {}
            write(
                fresh,
                {"manifest.json": json.dumps({"format": FORMAT, "files": {"tts/1/graph.onnx": 0}} | digests)},
            )

    root = tmp_path / "repository"
    export("old", has_digests)
    write(root, edits | {"tts/1/graph.plan": "built for the old graph"})

    export(shipped, True)

    assert {f"tts/{name}": data.decode() for name, data in contents(root / "tts").items()} == expected
    assert (f"{CONFIG}.previous" in capsys.readouterr().err) == (f"{CONFIG}.previous" in expected)


def test_edited_code_and_the_files_beside_it_outlast_two_exports(tmp_path, capsys):
    def export(code, graph, *others):
        with staged(root) as fresh:
            write(fresh / "tts/1", {"model.py": code, graph: "graph"} | dict.fromkeys(others, "ours"))
            files = {"files": {f"tts/1/{graph}": 5}, "editable_files": editable_digests(fresh)}
            write(fresh, {"manifest.json": json.dumps({"format": FORMAT} | files)})
        return {str(name): data.decode() for name, data in contents(root / "tts/1").items()}

    root, added = tmp_path / "repository", {"hooks.py": "my hooks", "data/words.txt": "my words"}
    export("old", "gpt.onnx", "sample.wav")
    built = dict.fromkeys(["gpt.h100.plan", "__pycache__/model.pyc"], "built")
    write(root / "tts/1", added | built | {"model.py": "mine"})

    assert export("old", "gpt.pt2") == added | {"model.py": "mine", "gpt.pt2": "graph"}
    displaced = added | {"model.py": "new", "model.py.previous": "mine", "gpt.pt2": "graph"}
    assert export("new", "gpt.pt2") == displaced and "tts/1/model.py.previous" in capsys.readouterr().err
    assert export("new", "gpt.pt2") == displaced
