"""Gives the release's export and its server, and today's server on that export once it is made again."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from filelock import FileLock

from indextts_export.checkpoint.files import QWEN_FOLDER
from indextts_export.checkpoint.revisions import WHISPER
from indextts_export.companions import aligner
from indextts_runtime.manifest.exported_parts import UNKNOWN_CHECKPOINT
from testkit import exports
from testkit.hub_models import model_folder
from testkit.servers import FREE_PORTS, Server, run
from tests.upgrade.versions import RELEASES, TODAY, MissingRelease, unpack_release

IMPORT_PROBE = Path(__file__).with_name("import_probe")


@pytest.fixture(scope="package", params=RELEASES)
def release(request):
    try:
        return unpack_release(RELEASES[request.param])
    except MissingRelease as error:
        message = str(error)
    pytest.fail(message, pytrace=False)


@pytest.fixture(scope="package")
def own_checkpoint(release):
    """Gives the release's pocket model, with a small emotion model."""
    folder = release.root.with_name("checkpoint")
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            from tests.support import small_qwen

            partial = folder.with_suffix(".partial")
            shutil.copytree(release.root / "pocket" / "checkpoint", partial, dirs_exist_ok=True)
            small_qwen.write(partial / QWEN_FOLDER)
            partial.rename(folder)
    return folder


@pytest.fixture(scope="package")
def released_export(release, own_checkpoint):
    """Gives the release's export of each kind of part. It is kept, so tests change only copies."""
    repository = release.root.with_name("repository")
    export = ["export", f"--out={repository}", "--device=cpu", "--engine=onnxruntime", "--skip-if-current"]
    additions = ["--emotion-text"]
    if release.has_aligner:
        model_folder(WHISPER, *aligner.FILES)
        additions.append("--aligner")
    companion = ["--model=personaplex", "--heads=2", f"--checkpoint={exports.checkpoint('depformer_tiny')}"]
    with FileLock(repository.with_suffix(".lock")):
        release.command(*export, f"--checkpoint={own_checkpoint}", *additions)
        release.command(*export, *companion)
    return repository


@pytest.fixture(scope="package")
def follow_advice(own_checkpoint):
    """Runs each command of a message in a shell, with the checkpoint filled in as the message asks."""
    checkpoints = {"2.5": own_checkpoint, "personaplex": exports.checkpoint("depformer_tiny")}
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def follow(message):
        commands = re.findall(r"^  (indextts-triton export .*--model=(\S+) .*)", message, re.MULTILINE)
        for command, model in commands:
            option = shlex.quote(f"--checkpoint={checkpoints[model]}") if model in checkpoints else ""
            script = command.replace(f"--checkpoint={UNKNOWN_CHECKPOINT}", option)
            subprocess.run(script, shell=True, env=environment, check=True)
        return [model for _, model in commands]

    return follow


@pytest.fixture(scope="package")
def exported_again(released_export, follow_advice, tmp_path_factory):
    """Gives a copy of the release's export, after the commands with which today's `serve` refused it."""
    repository = shutil.copytree(released_export, tmp_path_factory.mktemp("again") / "my repository")
    assert follow_advice(run("serve", f"--repository={repository}", *FREE_PORTS).stderr)
    return repository


@pytest.fixture(scope="package")
def serve(tmp_path_factory):
    """Serves a copy of an export with a version's code, and checks that the models import that code."""

    @contextmanager
    def serve_copy(version, export, voice_store):
        repository = tmp_path_factory.mktemp("server") / "repository"
        shutil.copytree(export, repository)
        shutil.copytree(IMPORT_PROBE, repository / IMPORT_PROBE.name)
        options = ["--threads=1", f"--voices-dir={voice_store}"]
        command = [sys.executable, "-m", version.command_module]
        with Server(
            repository, *options, command=command, env=version.environment, cwd=version.root
        ) as server:
            answer = server.infer("import_probe", {"package": "indextts_runtime"})
            assert Path(answer.as_numpy("file")[0].decode()) == version.package_file("indextts_runtime")
            yield server

    return serve_copy


@pytest.fixture(scope="package")
def released_store(release, tmp_path_factory):
    """The folder in which the released server keeps its voices."""
    return tmp_path_factory.mktemp("released-voices")


@pytest.fixture(scope="package")
def released_server(serve, release, released_export, released_store):
    """The release's code on the release's export, with two voices registered."""
    clips = release.root / "pocket" / "voices"
    with serve(release, released_export, released_store) as server:
        server.voices("register", name="John", audio=(clips / "john.wav").read_bytes())
        server.voices(
            "register",
            name="Zoë 朗读",
            audio=(clips / "ljspeech.wav").read_bytes(),
            description="Calm, close to the microphone",
            notes='{"consent": "given in writing"}',
        )
        yield server


@pytest.fixture(scope="package")
def todays_server(serve, exported_again, released_server, released_store, tmp_path_factory):
    """Today's code on the new export, with a copy of the released server's voices."""
    store = shutil.copytree(released_store, tmp_path_factory.mktemp("copy") / "voices")
    with serve(TODAY, exported_again, store) as server:
        yield server
