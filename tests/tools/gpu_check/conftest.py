"""Fixtures that give the check an export to work on, and a machine with few packages."""

import os
import shutil

import pytest

from tools.gpu_check.assignment import Assignment
from tools.gpu_check.builds import Build

# The project depends on these beyond PyTorch, NumPy and what `transformers` brings.
ABSENT = """
av babel cachetools httpx2 huggingface_hub mdit_py_plugins onnx onnxruntime onnxscript opencc opentelemetry
platformdirs psutil pylatexenc pytest rapidfuzz sentencepiece soxr tiktoken tritonclient unicode_rbnf
wetext
"""


@pytest.fixture
def bare_environment(tmp_path):
    """Makes an environment in which no Python process can import the absent packages."""

    def make(but=()):
        hidden = [name for name in ABSENT.split() if name not in but]
        site = tmp_path / "site"
        site.mkdir()
        (site / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({hidden}))\n")
        return os.environ | {"PYTHONPATH": str(site), "TMPDIR": str(tmp_path)}

    return make


@pytest.fixture
def assign(exported, checkpoint, tmp_path):
    """Makes an assignment whose work folder already holds the export of a synthetic checkpoint.

    With `by_path`, the check is given the checkpoint's folder, and so does not know of its recordings.
    """

    def make(name, engine="onnxruntime", precision="float32", by_path=False):
        build = Build(str(checkpoint(name)) if by_path else name, engine, precision)
        work = tmp_path / "work"
        shutil.copytree(exported(name, engine, precision), build.repository(work))
        (work / "checkpoints").mkdir(exist_ok=True)
        (work / "checkpoints" / name).symlink_to(checkpoint(name))
        return Assignment(build, work, "cpu", runs=1, timeout=120)

    return make
