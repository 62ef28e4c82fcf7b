"""A fused form that fails or crashes is left out, an engine that fails stops, and neither is tried twice."""

import shutil

import pytest

from indextts_runtime.errors import EngineError
from indextts_runtime.preflight.first_start import check_part
from indextts_runtime.preflight.launch import preflight
from indextts_runtime.preflight.records import Failures
from indextts_runtime.repository.parts import open_parts
from indextts_runtime.settings import Settings
from tests.support.faulty_python import with_fault
from tests.support.tiers import slow

SAMPLER = "indextts_runtime.kernels.sampler"
FUSED = Settings(fusion="on", threads=1)
# Each fault notes that it was reached.
NOTE = "open({tries!r}, 'a').write('x')"
CRASHES = f"import os\ndef run(*inputs):\n    {NOTE}\n    os.abort()"
RAISES = f"def run(*inputs):\n    {NOTE}\n    raise OSError('no launcher')"
# This is how CUDA behaves after an illegal address: the plain forms fail too, until the process ends.
POISONS = f"""
def run(*inputs):
    {NOTE}
    def lost(*arguments, **options):
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
    torch.cuda.is_initialized = torch.cuda.device_count = torch.cuda.memory_reserved = lambda *_: 1
    torch.cuda.synchronize = torch.export.load = lost
    lost()
"""
# It passes its own check, and fails only in the stage's batch of idle frames.
FAILS_IN_THE_STAGE = f"""
sound = run
def run(allowed, logits, seen, penalty, temperature, top_k, *others):
    if (top_k == 1).all():
        {NOTE}
        raise RuntimeError("it cannot be captured")
    return sound(allowed, logits, seen, penalty, temperature, top_k, *others)
"""


@pytest.fixture
def root(exported, tmp_path):
    fresh = shutil.ignore_patterns("checked-on.txt", "*.failed")
    return shutil.copytree(exported("depformer_tiny", "torch"), tmp_path / "repository", ignore=fresh)


@pytest.fixture
def plant(tmp_path, monkeypatch):
    """Plants a fault, and gives a function that counts how often it has been reached."""

    def plant_fault(module, code):
        (tries := tmp_path / "tries").touch()
        environment = with_fault(tmp_path, module, code.format(tries=str(tries)))
        monkeypatch.setenv("PYTHONPATH", environment["PYTHONPATH"])
        return lambda: len(tries.read_text())

    return plant_fault


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        slow(RAISES, "OSError: no launcher"),
        (CRASHES, "ended with SIGABRT"),
        slow(POISONS, "an illegal memory access"),
        slow(FAILS_IN_THE_STAGE, "it cannot be captured"),
    ],
    ids=["raises", "crashes", "poisons", "fails later"],
)
def test_a_kernel_that_fails_costs_only_itself_and_is_tried_once(root, plant, capfd, fault, cause):
    tries = plant(SAMPLER, fault)
    check_part(*open_parts(root, FUSED))
    (warning,) = [line for line in capfd.readouterr().err.splitlines() if line.startswith("warning")]
    assert "the kernel 'sampler' cannot be used" in warning and cause in warning

    check_part(*open_parts(root, FUSED))
    assert tries() == 1 and "First start" not in capfd.readouterr().out
    assert str(next(root.rglob("*.failed"))) == warning.split()[-1]


@pytest.mark.slow
def test_an_engine_that_fails_without_its_kernels_too_is_built_once_for_the_same_conditions(root, plant):
    tries = plant(
        "indextts_runtime.companions.depformer", f"def fail(*_):\n    {NOTE}\n    1 / 0\nDepformer.run = fail"
    )
    with pytest.raises(EngineError, match="ZeroDivisionError"):
        preflight(root, FUSED)
    assert tries() == 2 and not list(root.rglob("*.failed"))

    with pytest.raises(
        EngineError, match=f"as an earlier start found. To try it again, delete {Failures(root).path}"
    ):
        check_part(*open_parts(root, FUSED))
    assert tries() == 2
    check_part(*open_parts(root, Settings(fusion="off")))  # Without kernels, a CPU makes no stage.
