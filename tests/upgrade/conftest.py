"""The release's export, and three servers: the released one, and today's on each version's export."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from filelock import FileLock

from indextts_export.checkpoint import locate
from testkit import exports
from testkit.servers import Server
from tests.upgrade.versions import RELEASES, TODAY, MissingRelease, unpack_release

IMPORT_PROBE = Path(__file__).with_name("import_probe")


@pytest.fixture(scope="package", params=RELEASES)
def release(request):
    try:
        return unpack_release(request.param)
    except MissingRelease as error:
        message = str(error)
    pytest.fail(message, pytrace=False)


@pytest.fixture(scope="package")
def released_export(release):
    """The pocket model and a companion, as the release exports them. Servers get copies, so it stays so."""
    repository = release.root.with_name("repository")
    export = ["export", f"--out={repository}", "--device=cpu", "--skip-if-current"]
    companion = ["--model=personaplex", "--heads=2", f"--checkpoint={exports.checkpoint('depformer_tiny')}"]
    with FileLock(repository.with_suffix(".lock")):
        release.command(*export, f"--checkpoint={release.root / 'pocket/checkpoint'}")
        release.command(*export, *companion)
    return repository


@pytest.fixture(scope="package")
def serve(tmp_path_factory):
    """Serves a copy of an export with a version's code, and checks that the models import that code."""

    @contextmanager
    def serve_copy(version, export, voice_store):
        repository = tmp_path_factory.mktemp("server") / "repository"
        # Without the record of earlier starts, the server checks each graph against its stored outputs.
        shutil.copytree(export, repository, ignore=shutil.ignore_patterns("checked-on.txt"))
        shutil.copytree(IMPORT_PROBE, repository / IMPORT_PROBE.name)
        options = ["--threads=1", f"--voices-dir={voice_store}"]
        with Server(repository, *options, env=version.environment, cwd=version.root) as server:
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
def copy_of_store(released_server, released_store, tmp_path_factory):
    """Returns a new copy of the released server's voices at each call."""
    return lambda: shutil.copytree(released_store, tmp_path_factory.mktemp("copy") / "voices")


@pytest.fixture(scope="package")
def upgraded_server(serve, released_export, copy_of_store):
    """Today's code on the release's export and voices, as after an upgrade with no new export."""
    with serve(TODAY, released_export, copy_of_store()) as server:
        yield server


@pytest.fixture(scope="package")
def reexported_server(serve, copy_of_store):
    """Today's code on today's export of the pocket model, with the release's voices."""
    export = exports.location("pocket", "onnxruntime", "float32")
    with FileLock(exports.BUILD / "pocket.lock"):
        exports.export_to(export, locate.from_directory(TODAY.root / "pocket" / "checkpoint"))
    with serve(TODAY, export, copy_of_store()) as server:
        yield server


@pytest.fixture(params=["upgraded_server", "reexported_server"])
def todays_server(request, release):
    """Each of today's two servers in turn."""
    return request.getfixturevalue(request.param)
