import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest

from indextts_export.synthetic import write_checkpoint
from indextts_runtime.repository import Repository
from kit import KIT, TINY
from servers import COMMAND, Server

# Checkpoints and exports stay here between runs. `export --skip-if-current` notices when one is stale.
BUILD = Path(__file__).parents[1] / "build" / "tests"
# Before the hub's library is imported. Tests that need a hub start their own.
os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture(scope="session")
def checkpoint():
    def get(name):
        directory = BUILD / "checkpoints" / name
        if not directory.exists():
            partial = directory.with_name(f"{name}.partial")
            write_checkpoint(KIT / "manifests" / f"{name}.json", partial)
            partial.rename(directory)
        return directory

    return get


@pytest.fixture
def checkpoint_copy(checkpoint, tmp_path):
    return lambda name: shutil.copytree(checkpoint(name), tmp_path / name)


@pytest.fixture(scope="session")
def exported(checkpoint):
    @cache
    def export(*names):
        commands = [
            [
                *COMMAND,
                "export",
                f"--checkpoint={checkpoint(name)}",
                f"--out={BUILD / name}",
                "--skip-if-current",
            ]
            for name in names
        ]
        processes = [subprocess.Popen(command) for command in commands]
        assert [process.wait() for process in processes] == [0] * len(names)

    def get(name):
        export(*(TINY if name in TINY else [name]))  # Tracing uses one core, so the tiny ones go together.
        return BUILD / name

    return get


@pytest.fixture(scope="session")
def repository(exported):
    return lambda name: Repository.open(exported(name))


@pytest.fixture(scope="session")
def server(exported):
    running = {}

    def stop_all():
        while running:
            running.popitem()[1].__exit__()

    def get(name):
        if name not in running:
            if name not in TINY:  # There is memory for one full-size server.
                stop_all()
            running[name] = Server(exported(name))
        return running[name]

    yield get
    stop_all()


@pytest.fixture(scope="session")
def reference():
    """Real vocabularies and recordings, which the project may not ship."""
    folder = os.environ.get("INDEXTTS_REFERENCE_DIR")
    if not folder:
        pytest.skip("INDEXTTS_REFERENCE_DIR is not set (see docs/development.md)")
    return Path(folder)
