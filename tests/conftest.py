"""Defines the fixtures that tests share: checkpoints, exports, servers, clients and the command line."""

import os
import sys

# The libraries read these when they are imported. Tests that need a hub start their own.
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["INDEXTTS_THREADS"] = "1"  # This reaches the servers that tests start by themselves.
os.environ["TRITON_INTERPRET"] = "1"  # OpenAI's Triton then runs kernels on the CPU.
# The install compiles no module, so each of a server's twelve processes would compile all that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
for variable in ("MAKEFLAGS", "MAKELEVEL", "TEXT", "VOICE", "CHECKPOINT", "OUT"):
    os.environ.pop(variable, None)  # `make test` exports these, and a test's own make would take them up.
if "PYTEST_XDIST_WORKER" in os.environ:
    # The other core is busy, and a second thread of torch would spin for most of the time that it got.
    os.environ["OMP_NUM_THREADS"] = "1"

import io
import platform
import shutil
import socket
import subprocess
import warnings
from collections import Counter
from contextlib import nullcontext, redirect_stdout
from functools import cache
from pathlib import Path
from unittest import mock

import pytest
from filelock import FileLock

from indextts_cli import main as cli
from indextts_client import Client
from indextts_export.repository import tracers
from indextts_runtime.repository.parts import Repository
from indextts_runtime.settings import Settings
from testkit import exports
from testkit.conformance.kit import FULL
from testkit.gateways import Gateway
from testkit.paths import CHECKOUT
from testkit.servers import Server
from tests.support import tiers

if platform.machine() != "x86_64":  # TensorRT-RTX exists for no other processor.
    collect_ignore = ["runtime/engines/test_tensorrt.py"]

COLLECTED = pytest.StashKey[list]()


def threads(name):
    """A tiny model gains nothing from a second thread, and the other core has tests of its own."""
    return 0 if name in FULL else 1


@pytest.hookimpl(tryfirst=True)  # This must come before `-m` selects by marker.
def pytest_collection_modifyitems(config, items):
    tiers.mark_quick_tests(items)
    tiers.order_for_two_cores(items)
    config.stash[COLLECTED] = list(items)


def pytest_terminal_summary(terminalreporter):
    """Shows where the time went, by which `tiers.LONGEST_FILES` is kept in order."""
    seconds = Counter()
    for reports in terminalreporter.stats.values():
        for report in reports:
            if isinstance(report, pytest.TestReport):
                seconds[report.nodeid.partition("::")[0]] += report.duration
    if len(seconds) > 1:
        terminalreporter.section("longest files")
        for file, total in seconds.most_common(20):
            terminalreporter.line(f"{total:5.0f} s  {file}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Holds a quick test and its fixtures to their tier in every run, so that `make test` finds a lapse."""
    with tiers.refusing_heavy_work() if tiers.is_quick(item) else nullcontext():
        return (yield)


@pytest.fixture
def all_tests(pytestconfig):
    """Gives the tests of every tier, which pytest has collected anyway before it selects some."""
    if [Path(argument).resolve() for argument in pytestconfig.args] != [CHECKOUT / "tests"]:
        pytest.skip("only a part of the tests was collected")
    return pytestconfig.stash[COLLECTED]


@pytest.fixture(scope="session", autouse=True)
def voices_dir(tmp_path_factory):
    """Keeps every server that a test starts away from the user's own voices."""
    os.environ["INDEXTTS_VOICES_DIR"] = str(folder := tmp_path_factory.mktemp("voices"))
    return folder


@pytest.fixture(scope="session", autouse=True)
def no_tracers():
    """This process has gRPC's threads, which do not survive a fork. A test may still ask for tracers."""
    with mock.patch.object(tracers, "usable_cores", lambda: 1):
        yield


@pytest.fixture(scope="session")
def checkpoint():
    return exports.checkpoint


@pytest.fixture
def checkpoint_copy(checkpoint, tmp_path):
    return lambda name: shutil.copytree(checkpoint(name), tmp_path / name)


@pytest.fixture(scope="session")
def exported():
    """Gives the folder of a checkpoint's export. It is made at its first use, and shared by both cores."""

    @cache
    def get(name, engine="onnxruntime", precision="float32", preset="exact"):
        target = engine, precision, preset
        with FileLock(exports.BUILD / f"{name}-{engine}-{precision}-{preset}.lock"):
            if "full" in name:  # A process of its own gives its memory back.
                subprocess.run(
                    [sys.executable, "-m", exports.__name__, *target, name], cwd=CHECKOUT, check=True
                )
            else:
                with redirect_stdout(io.StringIO()):  # A test may be reading what is printed.
                    exports.export_all(*target, name)
        return exports.location(name, *target)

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
            # A test may hold one stream open while it starts another, however busy the machine is.
            options = f"--threads={threads(name)}", "--max-streams=128"
            running[name, engine] = Server(exported(name, engine), *options)
        return running[name, engine]

    get.stop_all = stop_all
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
        path.unlink(missing_ok=True)


@pytest.fixture
def no_server():
    """Gives an address that is ours, and refuses connections."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused.getsockname()[1]}"


@pytest.fixture
def command(monkeypatch, capsys, tmp_path, no_server):
    """Runs the command line in `tmp_path` and in this process, which saves half a second a call."""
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
    """Gives the folder of the real vocabularies, which the project may not ship."""
    folder = os.environ.get("INDEXTTS_REFERENCE_DIR")
    if not folder:
        pytest.skip("INDEXTTS_REFERENCE_DIR is not set (see docs/internals/development.md)")
    return Path(folder)
