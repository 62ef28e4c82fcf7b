"""`make gpu-check` and `make bench` on what a rented GPU machine has, with no network and no install.

That is Python 3.12 with an older torch and a newer NumPy than the project's own. Here they run on the CPU.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from testkit.paths import BUILD, CHECKOUT

pytestmark = pytest.mark.bare
PACKAGES = ["torch==2.11.0", "numpy==2.5.*", "safetensors==0.8.*", "pyyaml"]


def python_3_12():
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for python in [shutil.which("python3.12"), *pyenv.glob("versions/3.12.*/bin/python3")]:
        if python and not subprocess.run([python, "-c", "import ensurepip"], capture_output=True).returncode:
            return python
    (pytest.fail if os.environ.get("CI") else pytest.skip)("Python 3.12 is not installed")


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    """Runs make in a copy of the checkout that has no environment of its own."""
    bare = BUILD / "bare"
    if not (mark := bare / " ".join(PACKAGES)).exists():
        subprocess.run([python_3_12(), "-m", "venv", "--clear", bare], check=True)
        subprocess.run([bare / "bin/pip", "install", "--quiet", "--no-compile", *PACKAGES], check=True)
        mark.touch()
    copy = tmp_path_factory.mktemp("bare") / "checkout"
    shutil.copytree(CHECKOUT, copy, ignore=shutil.ignore_patterns(".*", "build", "built", "__pycache__"))
    # Downloads are refused, and pip has no index.
    environment = {"PATH": f"{bare}/bin:{os.defpath}", "HOME": str(copy.parent), "HF_HUB_OFFLINE": "1"}
    environment |= {
        "PIP_NO_INDEX": "1",
        "PIP_CONFIG_FILE": os.devnull,
        "OMP_WAIT_POLICY": "passive",
        "INDEXTTS_THREADS": "1",
    }

    def run(*words, **variables):
        result = subprocess.run(
            ["make", "-s", *words], cwd=copy, env=environment | variables, capture_output=True, text=True
        )
        print(result.stdout)
        print(result.stderr, file=sys.stderr)
        assert not (copy / ".venv").exists()
        return result

    run.checkout = copy
    return run


def test_the_check_looks_for_a_gpu_and_for_what_it_serves(make):
    parts = [line.split()[1] for line in make("gpu-check", "OPTIONS=--list-parts").stdout.splitlines()]
    assert set(parts) == {"full-2.5-torch-float16"}
    assert "a GPU was asked for and cannot be used" in make("gpu-check", CUDA_VISIBLE_DEVICES="").stderr


def test_the_check_passes_and_the_benchmark_then_times_its_export(make):
    options = "OPTIONS=--device cpu --checkpoint tiny-2.5 --work build/bench"
    checked = make("gpu-check", "PRECISION=float32", options)  # A CPU takes many times as long in float16.
    assert checked.returncode == 0 and "0 of 5 parts failed, 0 skipped" in checked.stdout
    assert (
        "Python 3.12" in checked.stdout and "torch 2.11" in checked.stdout and "numpy 2.5" in checked.stdout
    )

    options = "OPTIONS=--no-triton --checkpoint build/bench/checkpoints/tiny-2.5 --presets exact"
    options += " --runs 1 --loaded"
    timed = make("bench", "ENGINE=torch", "DEVICE=cpu", options)
    assert timed.returncode == 0 and "Exporting" not in timed.stdout
    results = json.loads((make.checkout / "build/bench/results.json").read_bytes())
    assert (
        results["engine"] == "torch in float32, without Triton"
        and results["left out"] == "indextts25-inference"
    )
    assert results["figures"]["first audio, s"]["exact"][0] > 0
