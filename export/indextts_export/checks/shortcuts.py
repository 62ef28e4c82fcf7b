"""Measures each shortcut of `fastest` on the checkpoint's weights, and backs off those that cost too much.

A shortcut's cost is the relative error that it alone gives the rehearsal's mel.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from indextts_runtime.manifest.specs import S2MelSpec

from .reference import offset_free_error

LIMIT = 0.08  # docs/use/presets.md says how it was chosen.
# Each list has the fastest choice first.
SOLVERS = [
    {"steps": 6, "guide_every": 2, "multistep": True, "time_warp": 0.5},
    {"steps": 11, "guide_every": 4, "multistep": True, "time_warp": 0.5},
]
PROMPT_SHARING = {
    2: "The prompt's keys and values computed apart, and shared by two steps",
    1: "The prompt's keys and values computed apart, for each step",
}

Solve = Callable[[S2MelSpec], np.ndarray]  # It returns the rehearsal's mel, for a way of solving.


@dataclass(frozen=True)
class Shortcuts:
    """Holds the way of solving that was chosen, and the cost of each shortcut that was tried."""

    spec: S2MelSpec
    costs: dict[str, float]


def choose_shortcuts(solve: Solve, fast: S2MelSpec, exact_mel: np.ndarray) -> Shortcuts:
    """Starts from the `fast` preset, which is also all that is left if every shortcut is backed off."""
    costs = {}

    def measure(title: str, spec: S2MelSpec, expected: np.ndarray) -> tuple[float, np.ndarray]:
        mel = solve(spec)
        cost = float(np.nan_to_num(offset_free_error(mel, expected), nan=np.inf, posinf=np.inf))
        costs[title] = cost
        print(f"    {title}: {cost:.3f}, {'within' if cost <= LIMIT else 'over'} the limit", flush=True)
        return cost, mel

    print(f"  Measuring what each shortcut changes in the mel. The limit is {LIMIT}", flush=True)
    tried = []
    for spec in [*(replace(fast, **solver) for solver in SOLVERS), fast]:  # type: ignore[arg-type]
        tried.append((*measure(_describe(spec), spec, exact_mel), spec))
        if tried[-1][0] <= LIMIT:
            break
    _, solver_mel, chosen = min(tried, key=lambda each: each[0])
    if len(tried) > 1:
        print(f"    Backing off to the most accurate of these: {_describe(chosen)}")

    for every, title in PROMPT_SHARING.items():
        spec = replace(chosen, prompt_every=every)
        if measure(title, spec, solver_mel)[0] <= LIMIT:
            return Shortcuts(spec, costs)
        print("    Backing off that shortcut")
    return Shortcuts(chosen, costs)


def _describe(spec: S2MelSpec) -> str:
    method = "uneven multistep" if spec.multistep else "Euler"
    return f"{spec.steps} {method} steps, with guidance at one in {spec.guide_every}"
