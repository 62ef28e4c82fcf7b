"""The Makefile keeps its released targets and variables, and `make help` lists every target.

Each test runs a copy of it, with an environment whose programs only print their arguments.
"""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

from testkit.paths import CHECKOUT

# Each target of the first release, and a part of what it must run.
RELEASED_TARGETS = {
    "speak": "indextts-triton speak --output=out.wav --repository=build/repository -- Hello!",
    "demo": "indextts-triton export --checkpoint=pocket/checkpoint",
    "export": "indextts-triton export --out=build/repository --skip-if-current",
    "serve": "indextts-triton serve --repository=build/repository --gateway",
    "smoke": "python -m indextts_cli.smoke 127.0.0.1:8001",
    "test": "mypy",
    "pytest": "pytest --numprocesses=2",
    "test-slow": "-m slow",
    "lint": "lint-imports",
    "conformance": "pytest -m full ",
    "check-presets": "pytest -m full_presets",
    "check-install": "pytest -m install",
    "check-tensorrt": "-m not full_tensorrt",
    "check-chatterbox": "pytest -m chatterbox",
    "check-nemo": "pytest -m nemo",
    "gpu-check": "python -m tools.gpu_check",
    "soak": "python -m tools.soak",
    "perf": "python -m bench.perf --grpc=127.0.0.1:8001 --http=127.0.0.1:8000",
    "bench": "python -m bench.compare",
    "bench-overhead": "python -m bench.overhead",
    "bench-int8": "python -m bench.int8_forms",
    "bench-decoder": "python -m bench.decoder_step --repository=build/repository",
    "bench-stream": "python -m bench.stream --repository=build/repository",
    "pocket": "python -m pocket",
    "lock": "pip install --quiet .[server,dev]",
    "install": "tools.setup install --venv=env --python=env/bin/python server emotion japanese dev",
}
RELEASED_VARIABLES = [
    ("export MODEL=2.0", "--model=2.0"),
    ("export PRESET=fast", "--preset=fast"),
    ("export CHECKPOINT=mine", "--checkpoint=mine"),
    ("export EMOTION_TEXT=1", "--emotion-text"),
    ("export REPOSITORY=mine", "--out=mine"),
    ("speak TEXT=Hi.", "-- Hi."),
    ("speak VOICE=me.wav", "--voice=me.wav"),
    ("speak OUT=a.mp3", "--output=a.mp3"),
    ("serve OPTIONS=--threads=3", "--gateway --threads=3"),
    ("smoke URL=127.0.0.1:1", "smoke 127.0.0.1:1"),
    ("perf HTTP_URL=127.0.0.1:2", "--http=127.0.0.1:2"),
    ("check-tensorrt FULL=1", "-m full_tensorrt"),
    ("gpu-check ENGINE=torch PRECISION=float16", "--engine torch --precision float16"),
    ("bench ENGINE=torch OPTIONS=--runs=1", "--engine=torch --runs=1"),
    ("install EXTRA=gpu", "gpu emotion japanese dev"),
]
# It answers `tools.setup target` with CHOSEN_TARGET, and fails when one of its arguments is FAIL_ON.
PRINTING_PROGRAM = """#!/bin/sh
[ "$3" != target ] || exec echo $CHOSEN_TARGET
echo "$(basename "$0") $*"
for argument; do [ "$argument" != "$FAIL_ON" ] || exit 1; done
"""
PROGRAMS = ["indextts-triton", "python", "pip", "pytest", "ruff", "mypy", "lint-imports"]


@pytest.fixture
def make(tmp_path):
    (tmp_path / "pocket").mkdir()
    for name in ("Makefile", "pyproject.toml", "constraints.txt", "pocket/words.txt"):
        shutil.copy2(CHECKOUT / name, tmp_path / name)
    for folder in (tmp_path / "env/bin", tmp_path / "build/lock/bin"):
        folder.mkdir(parents=True)
        for name in PROGRAMS:
            (folder / name).write_text(PRINTING_PROGRAM)
            (folder / name).chmod(0o755)
    (tmp_path / "env/.installed-server").touch()

    def run(arguments="", *whole, fail_on="nothing", chosen_target=""):
        command = ["make", "VENV=env", "PYTHON=env/bin/python", *arguments.split(), *whole]
        environment = {"PATH": os.environ["PATH"], "FAIL_ON": fail_on, "CHOSEN_TARGET": chosen_target}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run


def listed_targets(make):
    return set(re.findall(r"^  (\S+) +\w", make("help").stdout, re.MULTILINE))


@pytest.mark.parametrize(("arguments", "expected"), [*RELEASED_TARGETS.items(), *RELEASED_VARIABLES])
def test_a_released_target_or_variable_still_works(make, arguments, expected):
    result = make(arguments)
    assert result.returncode == 0, result.stderr
    assert expected in result.stdout


def test_the_engine_and_the_precision_reach_export(make, tmp_path):
    shutil.copytree(CHECKOUT / "tools/setup", tmp_path / "tools/setup")
    real = f"{sys.executable} -m tools.setup"
    result = make(
        "export ENGINE=torch PRECISION=float16 DEVICE=cpu REVISION=main INSTALL=true", f"SETUP={real}"
    )
    assert "export --engine=torch --precision=float16 --device=cpu --revision=main " in result.stdout


def test_with_a_card_speak_installs_its_engines_and_demo_stays_small(make):
    speak = make("speak", chosen_target="--device=auto").stdout
    assert "python gpu japanese\n" in speak and "--compiles" in speak and "export --device=auto" in speak
    named = make("speak ENGINE=tensorrt", chosen_target="--engine=tensorrt --device=cuda").stdout
    assert "python gpu japanese\n" in named and "--compiles" not in named
    assert "python server\n" in make("demo", chosen_target="--device=cuda").stdout


def test_the_default_goal_is_speak(make):
    assert make().stdout == make("speak").stdout


def test_help_lists_every_target(make):
    (phony,) = re.findall(r"^\.PHONY: (.*)", make("--print-data-base help").stdout, re.MULTILINE)
    assert listed_targets(make) == set(phony.split()) >= set(RELEASED_TARGETS)


def test_help_lists_every_target_that_the_docs_name(make):
    pages = [CHECKOUT / "README.md", *CHECKOUT.glob("docs/**/*.md")]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    in_code_blocks = re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    named = re.findall(r"`make ([a-z][a-z0-9-]*)", text)
    named += re.findall(r"^make ([a-z][a-z0-9-]*)", "".join(in_code_blocks), re.MULTILINE)
    assert "demo" in named
    assert set(named) - listed_targets(make) == set()


def test_test_all_runs_every_marker_that_make_test_leaves_out(make):
    settings = tomllib.loads((CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))
    left_out = re.findall(r"not (\w+)", settings["tool"]["pytest"]["ini_options"]["addopts"])
    result = make("test-all")
    assert result.returncode == 0
    assert sorted(re.findall(r"^pytest .*-m (\w+)", result.stdout, re.MULTILINE)) == sorted(left_out)


def test_test_all_goes_on_after_a_failure_and_reports_it_at_the_end(make):
    result = make("test-all", fail_on="full")
    summary = result.stdout.rpartition("\n\n")[2].splitlines()
    assert result.returncode != 0
    assert summary[:3] == ["passed  test-slow", "FAILED  conformance", "passed  check-presets"]
    assert summary[-1] == "passed  check-nemo"


def test_test_all_deletes_only_the_full_size_exports(make, tmp_path):
    kept = ["checkpoints", "tiny-2.5-torch-float32-exact"]
    for name in [*kept, "full-2.5-torch-float32-exact", "depformer_full-torch-float32-exact"]:
        (tmp_path / "build/tests" / name).mkdir(parents=True)
    make("test-all")
    assert sorted(path.name for path in (tmp_path / "build/tests").iterdir()) == kept
