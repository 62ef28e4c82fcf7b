"""A test is quick unless it uses something heavy, and a quick test that exports or serves fails."""

import pytest
import torch

from testkit import exports
from testkit.paths import CHECKOUT
from testkit.servers import Server, run
from tests.support import tiers


def test_a_test_that_uses_nothing_heavy_is_quick(request, tmp_path):
    assert tiers.is_quick(request.node)


def test_a_fixture_that_is_built_on_an_export_makes_a_test_heavy(request, server):
    assert not tiers.is_quick(request.node)


@pytest.mark.parametrize(
    "work",
    [
        pytest.param(lambda folder: torch.export.export(torch.nn.Tanh(), (torch.ones(1),)), id="trace"),
        pytest.param(lambda folder: exports.export_to(folder, None), id="export"),
        pytest.param(lambda folder: run("export", "--checkpoint", folder), id="export-command"),
        pytest.param(Server, id="server"),
    ],
)
def test_a_quick_test_may_not_export_or_serve(work, tmp_path):
    with pytest.raises(pytest.fail.Exception, match="A quick test may not"):
        work(tmp_path)


def test_the_longest_files_exist():
    assert [name for name in tiers.LONGEST_FILES if not (CHECKOUT / "tests" / name).exists()] == []
