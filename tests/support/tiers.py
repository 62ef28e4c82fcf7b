"""Sorts the tests into the tiers of docs/internals/development.md.

A test is quick unless a fixture or a marker says otherwise, and a quick test that exports or serves fails.
"""

import subprocess
from contextlib import contextmanager
from unittest import mock

import pytest
import torch

from testkit import exports
from testkit.conformance.kit import load_cases
from testkit.paths import CHECKOUT

# Every fixture that gives a repository or a server is built on `exported`.
HEAVY_FIXTURES = {"checkpoint", "exported"}
# Any other marker, such as `heavy` or `slow`, names a longer tier.
NEUTRAL_MARKERS = {"parametrize", "usefixtures", "filterwarnings", "skip", "skipif", "xfail"}
HEAVY_COMMANDS = {"export", "serve"}
# Their tests need a full-size checkpoint or a second environment. CI runs all others.
OUTSIDE_CI = {"full", "full_presets", "full_tensorrt", "trained"}
OUTSIDE_CI |= {"bare", "install", "upgrade", "agents", "chatterbox", "nemo"}
# These start first, so that no long file is left for the end. A run's summary lists its longest files.
# The first two need different exports, so the cores do not both begin by waiting for the same one.
LONGEST_FILES = [
    "server/test_aligner.py",
    "runtime/engines/test_tensorrt.py",
    "runtime/engines/test_fusion.py",
    "runtime/engines/test_generated_code.py",
    "conformance/test_hostile_weights.py",
    "tools/gpu_check/test_command.py",
    "tools/gpu_check/test_parts.py",
    "tools/test_bench.py",
    "conformance/test_presets.py",
    "export/test_engine_choice.py",
    "export/checkpoint/test_hub.py",
    "server/test_load.py",
    "server/test_faults.py",
    "server/test_long_answers.py",
]


def slow(*values):
    """Gives a parameter that only `make test-slow` runs."""
    return pytest.param(*values, marks=pytest.mark.slow)


def cases_of(name, *marks):
    """Gives the conformance cases of a checkpoint as parameters."""
    return [pytest.param(case, id=f"{name}-{case.name}", marks=marks) for case in load_cases(name).values()]


def markers_of(item):
    return {marker.name for marker in item.iter_markers()}


def selected_by(expression, items):
    """Gives the tests that `pytest -m EXPRESSION` runs. Such an expression is valid Python too."""
    code = compile(expression, "-m", "eval")
    return [item for item in items if eval(code, {name: name in markers_of(item) for name in code.co_names})]


def mark_quick_tests(items):
    for item in items:
        if markers_of(item) <= NEUTRAL_MARKERS and HEAVY_FIXTURES.isdisjoint(item.fixturenames):
            item.add_marker(pytest.mark.quick)


def is_quick(item):
    return item.get_closest_marker("quick") is not None


def order_for_two_cores(items):
    """Puts long files first. Each core takes the next file when it is free, so both finish together."""
    ranks = {CHECKOUT / "tests" / name: rank for rank, name in enumerate(LONGEST_FILES)}
    heavy_files = {item.path for item in items if not is_quick(item)}
    items.sort(key=lambda item: (ranks.get(item.path, len(ranks)), item.path not in heavy_files))


@contextmanager
def refusing_heavy_work():
    """Fails the running test if it traces a graph, exports a repository or starts a server."""
    start_process = subprocess.Popen.__init__

    def refuse(*arguments, **options):
        pytest.fail("A quick test may not export or start a server. Mark this one with pytest.mark.heavy.")

    def start_unless_heavy(process, args, *arguments, **options):
        words = args if isinstance(args, list | tuple) else str(args).split()
        if "indextts_cli" in words and HEAVY_COMMANDS.intersection(words):
            refuse()
        start_process(process, args, *arguments, **options)

    with (
        mock.patch.object(torch.export, "export", refuse),
        mock.patch.object(exports, "keeping_traces", refuse),
        mock.patch.object(subprocess.Popen, "__init__", start_unless_heavy),
    ):
        yield
