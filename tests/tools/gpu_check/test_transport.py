"""The transport that stands in for Triton says which model has died or hung."""

import shutil

import pytest

from indextts_runtime.settings import Settings
from testkit.paths import CHECKOUT
from tools.gpu_check.transport.server import Server, ServerFault

MODEL = """
import os, time

class TritonPythonModel:
    def initialize(self, arguments):
        pass

    def execute(self, requests):
        {statement}
"""


def fault_of(repository, statement, timeout=60):
    """Calls a model that runs `statement`, and returns what the server says of it."""
    shutil.copytree(CHECKOUT / "model_repository/voices", repository / "voices")
    (repository / "voices/1/model.py").write_text(MODEL.format(statement=statement))
    with Server(repository, Settings(), timeout=60) as server:
        server.timeout = timeout
        with pytest.raises(ServerFault) as fault:
            server.outputs(server.submit("voices", {}), "a call")
    return str(fault.value)


def test_a_model_that_raises_is_named_with_its_traceback(tmp_path, capfd):
    assert (
        fault_of(tmp_path, "raise SystemError('a bug')") == "the process of voices died, with exit status 1"
    )
    assert "SystemError: a bug" in capfd.readouterr().err


def test_a_model_that_is_killed_is_named_with_the_signal(tmp_path):
    assert fault_of(tmp_path, "os.kill(os.getpid(), 9)") == "the process of voices died, with SIGKILL"


@pytest.mark.slow
def test_a_model_that_hangs_is_named_with_its_stacks(tmp_path, capfd):
    assert fault_of(tmp_path, "time.sleep(60)", timeout=1) == "waited 1 s for a call; no answer from voices"
    assert "in execute" in capfd.readouterr().err
