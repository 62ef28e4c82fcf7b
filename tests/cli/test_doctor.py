"""The doctor command."""

import os
import re

import pytest


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """Stands in for NVIDIA's tool, which no test machine need have."""

    def install(output, status=0):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{output}'\nexit {status}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    return install


def failures(result):
    return re.findall(r"^FAILED (\w+) +(.*)", result.stdout, re.MULTILINE)


def test_a_working_setup_passes(command, server, exported, driver):
    driver("NVIDIA L4, 580.65.06, 22000 MiB, 23034 MiB")
    result = command("doctor", "--repository", exported("tiny-2.5"), "--url", server("tiny-2.5").grpc)
    assert result.returncode == 0 and not failures(result)
    for fact in (
        "NVIDIA L4, driver 580",
        "Triton can start",
        "IndexTTS-2.5, onnxruntime",
        "Triton 2.",
        "it spoke",
    ):
        assert fact in result.stdout


def test_each_fault_is_named(command, driver, tmp_path, monkeypatch):
    driver("Driver/library version mismatch", status=18)
    monkeypatch.setenv("INDEXTTS_TRITON_HOME", str(tmp_path))
    result = command("doctor", "--repository", tmp_path)
    found = dict(failures(result))
    assert result.returncode == 1 and list(found) == ["GPU", "versions", "repository", "server"]
    assert "mismatch" in found["GPU"] and "bin/tritonserver" in found["versions"]
    assert "not an exported repository" in found["repository"] and "no server answers" in found["server"]
