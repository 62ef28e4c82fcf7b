"""What the adapter does about a failure does not hang on Triton's wording. The backend here is a double."""

import importlib
import shutil
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from indextts_runtime import gate
from indextts_runtime.errors import RequestError
from tools.gpu_check.transport import backend


@pytest.fixture
def adapter(monkeypatch, tmp_path):
    monkeypatch.setenv(gate.VARIABLE, str(tmp_path))
    with mock.patch.dict(sys.modules, triton_python_backend_utils=backend):
        yield SimpleNamespace(
            **{
                name: importlib.import_module(f"indextts_runtime.triton.{name}")
                for name in ("conversion", "host")
            }
        )


def test_an_error_of_tritons_own_in_any_words_has_the_supervisor_look(adapter, tmp_path):
    response = backend.InferenceResponse(error=backend.TritonError("The instance 'talker_0' was abandoned"))
    with pytest.raises(RequestError):
        adapter.conversion.outputs_of(response, "job")
    assert list(tmp_path.iterdir()), "nothing would restart a server that fails every request so"


@pytest.mark.parametrize(
    ("words", "free_mb", "ends"),
    [("The pool cannot grow", 1, True), ("its shared memory region is small", 999, False)],
)
def test_an_answer_that_cannot_be_sent_ends_the_process_only_if_memory_is_out(
    adapter, monkeypatch, words, free_mb, ends
):
    sender = mock.Mock(**{"send.side_effect": RuntimeError(words)})
    request = mock.Mock(
        **{"request_id.return_value": adapter.host.INNER_ID_PREFIX + "job", "inputs.return_value": []}
    )
    request.get_response_sender.return_value = sender
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=free_mb << 20))
    monkeypatch.setattr("os._exit", exits := mock.Mock())
    with pytest.raises(RuntimeError):
        adapter.host.TritonReply(request).finish({"audio": np.zeros(9)})
    assert exits.called == ends
