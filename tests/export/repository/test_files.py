"""What export leaves on disk, whether or not it gets to the end."""

import json
import shutil
import signal
import subprocess

import pytest

from indextts_export.errors import ExportError
from indextts_export.repository import staging
from indextts_runtime.errors import SetupError
from indextts_runtime.manifest.discovery import is_repository
from indextts_runtime.manifest.manifests import FORMAT, Manifest
from testkit.servers import COMMAND, HEEDING_CTRL_C, run
from tests.support.tiers import slow


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def previous(exported, tmp_path):
    return shutil.copytree(exported("tiny-2.5"), tmp_path / "repository")


def publish(destination, label):
    with staging.staged(destination) as root:
        (root / "manifest.json").write_text(json.dumps({"format": FORMAT, "label": label}))


@pytest.mark.parametrize("stop", [signal.SIGKILL, slow(signal.SIGINT)])
def test_an_interrupted_export_leaves_the_previous_one_and_nothing_that_looks_complete(
    checkpoint, previous, stop
):
    before = contents(previous)
    command = [*COMMAND, "export", f"--checkpoint={checkpoint('tiny-2.0')}", f"--out={previous}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*HEEDING_CTRL_C, *command], **pipes) as process:
        assert process.stdout.readline().startswith("Exporting")
        with pytest.raises(ExportError, match="another export is writing"):
            publish(previous, "rival")
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]

    assert process.returncode != 0
    assert contents(previous) == before
    assert list(previous.parent.rglob("manifest.json")) == [previous / "manifest.json"]
    publish(previous, "next")
    assert list(previous.parent.iterdir()) == [previous]


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_new_export_replaces_the_old_and_keeps_what_the_user_added(tmp_path, monkeypatch, can_exchange):
    if not can_exchange:
        monkeypatch.setattr(staging, "_exchange", lambda *folders: False)
    destination = tmp_path / "repository"
    publish(destination, "old")
    (destination / "my_model").mkdir()
    (destination / "my_model" / "config.pbtxt").write_text("mine")

    publish(destination, "new")

    assert "new" in (destination / "manifest.json").read_text()
    assert (destination / "my_model" / "config.pbtxt").read_text() == "mine"
    assert list(tmp_path.iterdir()) == [destination]


def test_a_repository_caught_between_two_renames_is_put_back(tmp_path):
    publish(tmp_path / ".repository.partial" / "previous", "old")
    with pytest.raises(KeyboardInterrupt), staging.staged(tmp_path / "repository"):
        raise KeyboardInterrupt
    assert is_repository(tmp_path / "repository")


def test_a_folder_of_other_things_is_never_replaced(checkpoint, tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "my web app"}')
    result = run("export", "--checkpoint", checkpoint("tiny-2.5"), "--out", tmp_path)
    assert result.returncode == 1 and "neither empty nor an exported repository" in result.stderr
    assert "my web app" in (tmp_path / "manifest.json").read_text()


def test_only_the_manifest_holds_a_path_of_the_machine_that_made_it(exported, request):
    for name, content in contents(exported("tiny-2.5")).items():
        if name.suffix != ".pyc" and name.name != "manifest.json":
            assert bytes(request.config.rootpath) not in content and b"site-packages" not in content, name


def test_a_partial_copy_or_a_newer_format_is_refused(previous):
    manifest = json.loads((previous / "manifest.json").read_text())
    (previous / "gpt_decoder/1/gpt.onnx.data").write_bytes(b"half")
    with pytest.raises(SetupError, match=r"gpt\.onnx\.data is missing or has the wrong size"):
        Manifest.load(previous)
    (previous / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(SetupError, match="format version 99"):
        Manifest.load(previous)
