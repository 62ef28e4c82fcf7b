"""The Makefile keeps its released targets and variables, each target has a test, and CI runs the tests.

These tests run copies of it and of `.ci/run`, in an environment whose programs only print their arguments.
"""

import os
import re
import shutil
import subprocess
import sys

import pytest

from testkit.paths import CHECKOUT
from tests.support import tiers

# Each target of the first release, and a part of what it must run.
RELEASED_TARGETS = {
    "speak": "indextts-triton speak --output=out.wav --repository=build/repository -- Hello!",
    "demo": "indextts-triton export --checkpoint=pocket/checkpoint",
    "export": "indextts-triton export --out=build/repository --skip-if-current",
    "serve": "indextts-triton serve --repository=build/repository --gateway",
    "smoke": "python -m indextts_cli.smoke 127.0.0.1:8001",
    "test": "mypy",
    "pytest": "pytest --numprocesses=2",
    "test-slow": "-m slow or fused or generated",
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
    "bench-stream": "python -m bench.served.stream --repository=build/repository",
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
# No test calls `run_make` with these targets, for these reasons.
RUN_OTHERWISE = {
    "install": "CI runs it",
    "lint": "CI runs it",
    "lock": "it installs a second environment",
    "serve": "test_make_targets.py starts it as a `Server`",
    **dict.fromkeys(
        ["help", "help-all", "clean-full-size"], "it needs no program, so this file's runs are real"
    ),
}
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


def listed_targets(make, listing="help-all"):
    return set(re.findall(r"^  (\S+) +\w", make(listing).stdout, re.MULTILINE))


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


def test_a_fine_tune_reaches_export(make):
    files = "GPT=my $gpt.pth", "TOKENIZER=me/vi", "ADAPTER=a *:me/b@v2", "ADAPTER_STRENGTH=1 0.5"
    printed = make("export ADAPTER_ALPHA=8 LANGUAGES=vi,en LETTER_CASE=keep", *files).stdout
    assert (
        " --gpt=my $gpt.pth --tokenizer=me/vi --adapter=a * --adapter=me/b@v2 --adapter-strength=1 "
        "--adapter-strength=0.5 --adapter-alpha=8 --languages=vi,en --letter-case=keep --out="
    ) in printed
    assert "export --out=" in make("export").stdout


def test_with_a_card_speak_installs_its_engines_and_demo_stays_small(make):
    speak = make("speak", chosen_target="--device=auto").stdout
    assert "python gpu japanese\n" in speak and "--compiles" in speak and "export --device=auto" in speak
    named = make("speak ENGINE=tensorrt", chosen_target="--engine=tensorrt --device=cuda").stdout
    assert "python gpu japanese\n" in named and "--compiles" not in named
    assert "python server\n" in make("demo", chosen_target="--device=cuda").stdout


def test_the_default_goal_is_speak(make):
    assert make().stdout == make("speak").stdout


def test_help_is_short_and_names_the_way_to_the_rest(make):
    needed = {"speak", "demo", "export", "serve", "smoke", "test", "gpu-check", "bench"}
    assert listed_targets(make, "help") == needed | {"help-all"}


def test_help_all_lists_every_target(make):
    (phony,) = re.findall(r"^\.PHONY: (.*)", make("--print-data-base help").stdout, re.MULTILINE)
    assert listed_targets(make) == set(phony.split()) >= set(RELEASED_TARGETS)


def test_help_all_lists_every_target_that_the_docs_name(make):
    pages = [CHECKOUT / "README.md", *CHECKOUT.glob("docs/**/*.md")]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    in_code_blocks = re.findall(r"^```sh\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    named = re.findall(r"`make ([a-z][a-z0-9-]*)", text)
    named += re.findall(r"^make ([a-z][a-z0-9-]*)", "".join(in_code_blocks), re.MULTILINE)
    assert "demo" in named
    assert set(named) - listed_targets(make) == set()


def selections(make, target, pytestconfig, all_tests):
    """Gives the tests of each of the target's runs of pytest."""
    addopts = pytestconfig.getini("addopts")
    runs = []
    for line in re.findall(r"^pytest .*", make(target).stdout, re.MULTILINE):
        given = re.search(r" -m (\w+( \w+)*)", line)
        files = {CHECKOUT / name for name in re.findall(r"tests/\S+", line)}
        assert all(file.exists() for file in files), line
        selected = tiers.selected_by(given[1] if given else addopts[addopts.index("-m") + 1], all_tests)
        runs.append({item for item in selected if not files or item.path in files})
    return runs


def test_each_run_of_pytest_selects_tests_and_together_they_select_all(make, pytestconfig, all_tests):
    runs = {target: selections(make, target, pytestconfig, all_tests) for target in listed_targets(make)}
    assert [target for target in runs if not all(runs[target])] == []
    assert set(all_tests) - set().union(*runs["test"], *runs["test-all"]) == set()


def test_some_test_really_runs_each_target_that_does_more_than_select_tests(make):
    tests = "".join(file.read_text() for file in CHECKOUT.glob("tests/**/test_*.py"))
    run = set(re.findall(r'run_make\(\s*"([a-z-]+)"', tests))
    others = listed_targets(make) - run - set(RUN_OTHERWISE)
    assert [target for target in others if not re.search("^pytest ", make(target).stdout, re.MULTILINE)] == []


def test_ci_runs_95_percent_of_the_test_functions_and_all_that_it_can(make, pytestconfig, all_tests):
    stages = re.findall(r"^timed make (\S+)", (CHECKOUT / ".ci/run").read_text(), re.MULTILINE)
    in_ci = set().union(
        *(run for stage in stages for run in selections(make, stage, pytestconfig, all_tests))
    )
    assert in_ci == {item for item in all_tests if tiers.OUTSIDE_CI.isdisjoint(tiers.markers_of(item))}
    run, written = (len({(item.path, item.originalname) for item in items}) for items in (in_ci, all_tests))
    print(f"CI runs {run} of {written} test functions")
    assert run >= 0.95 * written


@pytest.fixture
def ci(tmp_path):
    """Runs `.ci/run` on a machine that lacks Compose and libb64. Each program prints its call."""
    (tmp_path / "bin").mkdir()
    printing = 'echo "$(basename "$0") $* $INDEXTTS_REFERENCE_DIR"; [ "$(basename "$0") $1" != "$FAIL_ON" ]'
    scripts = dict.fromkeys(["make", "micromamba", "apt-get"], printing)
    for name, script in (scripts | {"docker": "false", "dpkg": "false", "sudo": '"$@"'}).items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    script = shutil.copytree(CHECKOUT / ".ci", tmp_path / "checkout/.ci") / "run"

    def run(fail_on="nothing"):
        environment = {"PATH": f"{tmp_path}/bin:{os.defpath}", "FAIL_ON": fail_on}
        return subprocess.run([script], env=environment, capture_output=True, text=True)

    return run


def test_ci_times_its_stages_and_uses_the_real_vocabularies_where_they_are(ci, tmp_path):
    result = ci()
    assert result.returncode == 0 and "make test \n" in result.stdout
    timed = re.findall(r"^== (.*) took \d+ min \d\d s$", result.stdout, re.MULTILINE)
    assert timed == ["install", "make test", "make test-slow"]
    (tmp_path / "shared/reference/vocab").mkdir(parents=True)
    assert f"make test {tmp_path}/shared/reference\n" in ci().stdout


@pytest.mark.parametrize(
    "step", ["micromamba create", "apt-get update", "apt-get install", "make install", "make test"]
)
def test_ci_stops_at_a_failure_in_the_background_too(ci, step):
    result = ci(fail_on=step)
    assert result.returncode == 1 and "make test-slow" not in result.stdout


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
