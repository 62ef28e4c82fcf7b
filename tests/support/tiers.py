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

# Every fixture that gives a repository or a server is built on `exported`.
HEAVY_FIXTURES = {"checkpoint", "exported"}
# Any other marker, such as `heavy` or `slow`, names a longer tier.
NEUTRAL_MARKERS = {"parametrize", "usefixtures", "filterwarnings", "skip", "skipif", "xfail"}
HEAVY_COMMANDS = {"export", "serve"}
# This file needs an export of its own, so the cores do not both begin by waiting for the same one.
FIRST_FILE = "test_tensorrt.py"


def slow(*values):
    """Gives a parameter that only `make test-slow` runs."""
    return pytest.param(*values, marks=pytest.mark.slow)


def cases_of(name, *marks):
    """Gives the conformance cases of a checkpoint as parameters."""
    return [pytest.param(case, id=f"{name}-{case.name}", marks=marks) for case in load_cases(name).values()]


def mark_quick_tests(items):
    for item in items:
        markers = {marker.name for marker in item.iter_markers()}
        if markers <= NEUTRAL_MARKERS and HEAVY_FIXTURES.isdisjoint(item.fixturenames):
            item.add_marker(pytest.mark.quick)


def is_quick(item):
    return item.get_closest_marker("quick") is not None


def order_for_two_cores(items):
    """Each core takes the next file when it is free, so short files at the end make both finish together."""
    long_files = {item.path for item in items if not is_quick(item)}
    items.sort(key=lambda item: (item.path.name != FIRST_FILE, item.path not in long_files))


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
