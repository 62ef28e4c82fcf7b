"""Export keeps each shortcut of `fastest` only where it costs the weights at hand little."""

import numpy as np
import pytest

from indextts_export.checks.shortcuts import LIMIT, choose_shortcuts
from indextts_runtime.manifest.manifests import Manifest
from indextts_runtime.manifest.specs import S2MelSpec

FAST = S2MelSpec(2, 100, 42, steps=11, guide_every=4)
MEL = np.tile(np.float32([1, -1]), (5, 40))
CHEAP, DEAR = 0.9 * LIMIT, 1.1 * LIMIT


@pytest.mark.parametrize(
    ("solver_costs", "prompt_costs", "chosen", "back_offs"),
    [
        ((CHEAP, 0, 0), (CHEAP, 0), (6, True, 2), 0),
        ((DEAR, CHEAP, 0), (CHEAP, 0), (11, True, 2), 1),
        ((np.nan, 3 * DEAR, 2 * DEAR), (DEAR, CHEAP), (11, False, 1), 2),
        ((DEAR, 3 * DEAR, 2 * DEAR), (DEAR, np.nan), (6, True, 0), 3),
    ],
)
def test_each_shortcut_is_judged_alone(capsys, solver_costs, prompt_costs, chosen, back_offs):
    def solve(spec):
        solver = solver_costs[[(6, True), (11, True), (11, False)].index((spec.steps, spec.multistep))]
        return MEL * (1 + solver) * (1 + {2: prompt_costs[0], 1: prompt_costs[1], 0: 0}[spec.prompt_every])

    spec = choose_shortcuts(solve, FAST, MEL).spec

    assert (spec.steps, spec.multistep, spec.prompt_every) == chosen
    assert capsys.readouterr().out.count("Backing off") == back_offs


@pytest.mark.slow
def test_random_weights_cannot_afford_every_shortcut(exported):
    manifest = Manifest.load(exported("tiny-2.5", preset="fastest"))
    assert (manifest.s2mel.steps, manifest.s2mel.prompt_every) == (11, 1)
    assert [cost <= LIMIT for cost in manifest.shortcut_costs.values()] == [False] * 4 + [True]


@pytest.mark.slow
def test_the_pocket_model_can(exported):
    manifest = Manifest.load(exported("pocket", "torch", "float16", "fastest"))
    assert (manifest.s2mel.steps, manifest.s2mel.prompt_every) == (6, 2)
    assert 0.01 < manifest.cost["mel"] < 0.05
