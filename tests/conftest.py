import os

# Before the hub's library is imported. Tests that need a hub start their own.
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["INDEXTTS_THREADS"] = "1"  # For the servers that tests start by themselves.

import io
import platform
import shutil
import socket
import subprocess
import sys
import warnings
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path

import pytest
from filelock import FileLock

from indextts_client import Client, cli
from indextts_runtime.repository.parts import Repository
from indextts_runtime.settings import Settings
from tests.support import exports
from tests.support.gateways import Gateway
from tests.support.kit import FULL, TINY, load_cases
from tests.support.paths import CHECKOUT
from tests.support.servers import Server

collect_ignore = (
    [] if platform.machine() == "x86_64" else ["runtime/engines/test_tensorrt.py"]
)  # No TensorRT-RTX there.
# Files that need few of the shared servers, or none. They balance the rest on the second core.
SECOND_CORE = {
    f"test_{name}"
    for names in (
        "audio_output checkpoint companion_export companions evaluate export gateway_servers hub pocket",
        "stage_batches tensorrt text text_files text_hard_inputs text_segments torch_engine winograd",
    )
    for name in names.split()
}


def threads(name):
    """A tiny model gains nothing from a second thread, and the other core has tests of its own."""
    return 0 if name in FULL else 1


def pytest_generate_tests(metafunc):
    """`case` is every conformance case, and `tiny_case` those of the tiny checkpoints."""
    for argument, names in {"case": TINY + FULL, "tiny_case": TINY}.items():
        if argument in metafunc.fixturenames:
            cases = [
                pytest.param(case, id=f"{name}-{case.name}", marks=[pytest.mark.full] if name in FULL else [])
                for name in names
                for case in load_cases(name).values()
            ]
            metafunc.parametrize(argument, cases)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Two groups of about equal length, one for each core. Each shares its exports and servers."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("second" if item.path.stem in SECOND_CORE else "first"))


@pytest.fixture(scope="session", autouse=True)
def voices_dir(tmp_path_factory):
    """Keeps every server that a test starts away from the user's own voices."""
    os.environ["INDEXTTS_VOICES_DIR"] = str(folder := tmp_path_factory.mktemp("voices"))
    return folder


@pytest.fixture(scope="session")
def checkpoint():
    return exports.checkpoint


@pytest.fixture
def checkpoint_copy(checkpoint, tmp_path):
    return lambda name: shutil.copytree(checkpoint(name), tmp_path / name)


@pytest.fixture(scope="session")
def exported():
    @cache
    def make(engine, precision, preset, *names):
        with FileLock(exports.BUILD / f"{names[0]}-{engine}-{precision}-{preset}.lock"):
            if "full" in names[0]:  # In a process of its own, which gives its memory back.
                subprocess.run(
                    [sys.executable, "-m", exports.__name__, engine, precision, preset, *names],
                    cwd=CHECKOUT,
                    check=True,
                )
            else:
                with redirect_stdout(io.StringIO()):  # A test may be reading what is printed.
                    exports.export_all(engine, precision, preset, *names)

    def get(name, engine="onnxruntime", precision="float32", preset="exact"):
        make(engine, precision, preset, *(TINY if name in TINY else [name]))
        return exports.location(name, engine, precision, preset)

    return get


@pytest.fixture(scope="session")
def repository(exported):
    return lambda name, *target: Repository.open(exported(name, *target), Settings(threads=threads(name)))


@pytest.fixture(scope="session")
def server(exported):
    running = {}

    def stop_all():
        while running:
            running.popitem()[1].__exit__()

    def get(name, engine="onnxruntime"):
        if (name, engine) not in running:
            if name in FULL:  # There is memory for one full-size server.
                stop_all()
            running[name, engine] = Server(exported(name, engine), f"--threads={threads(name)}")
        return running[name, engine]

    yield get
    stop_all()


@pytest.fixture(scope="session")
def gateway(server):
    with Gateway(f"--url={server('tiny-2.5').grpc}") as running:
        yield running


@pytest.fixture
def client(server):
    with Client(server("tiny-2.5").grpc, timeout=60) as connected:
        yield connected


@pytest.fixture
def forgets_voices(voices_dir):
    """The servers share one store, so a test removes the voices that it registered."""
    before = set(voices_dir.iterdir())
    yield
    for path in set(voices_dir.iterdir()) - before:
        path.unlink()


@pytest.fixture
def no_server():
    """An address that is ours, and refuses connections."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused.getsockname()[1]}"


@pytest.fixture
def command(monkeypatch, capsys, tmp_path, no_server):
    """The command line in this process, which saves half a second a call. It runs in `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INDEXTTS_URL", no_server)
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["indextts-triton", *map(str, arguments)])
        status = 0
        try:
            cli.main()
        except SystemExit as stop:
            status = stop.code
        return subprocess.CompletedProcess(arguments, status, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def reference():
    """Real vocabularies, which the project may not ship."""
    folder = os.environ.get("INDEXTTS_REFERENCE_DIR")
    if not folder:
        pytest.skip("INDEXTTS_REFERENCE_DIR is not set (see docs/development.md)")
    return Path(folder)
