"""Narrows a graph's optimisation profiles from all that export allows to what the memory plan serves.

TensorRT times its kernels, and sizes its scratch memory, for a profile's largest shapes. A profile bounds
each axis by itself, so a bound on rows times frames takes several, with fewer frames for more rows.
"""

import sys
from dataclasses import replace

from ..manifest.specs import GraphSpec
from .memory_plan import MemoryPlan

Profile = dict[str, list[int]]

# These are the least and the most rows of each profile. The last goes up to the exported limit. No profile
# then allows more than twice the frames that are served.
ROW_GROUPS = [(1, 1), (2, 3), (4, sys.maxsize)]
# Slots are rounded up to this, so that gaining or losing one seldom rebuilds the plan. It also leaves room
# for the check at first start, which decodes several sequences however few slots there are.
SEQUENCE_STEP = 4


def served_spec(graph: str, spec: GraphSpec, plan: MemoryPlan) -> GraphSpec:
    workload = plan.workload
    match graph:
        case "gpt":
            sequences = -(-plan.slots // SEQUENCE_STEP) * SEQUENCE_STEP
            limits = [_at_most(profile, sequences=sequences) for profile in spec.limits]
        case "bigvgan":
            limits = [
                _at_most(profile, frames=workload.vocoder_frames // rows) for rows, profile in _by_rows(spec)
            ]
        case "flow_step":
            limits = [
                _flow(profile, workload.flow_row_frames if rows == 1 else workload.flow_batch_frames // rows)
                for rows, profile in _by_rows(spec)
            ]
        case _:
            return spec
    return replace(spec, limits=limits)


def _by_rows(spec: GraphSpec) -> list[tuple[int, Profile]]:
    """For each group, its least rows, and the first exported profile that takes them, cut to the group."""
    axis, groups = str(spec.inputs["mel"][0]), []
    for least, most in ROW_GROUPS:
        if profile := next((each for each in spec.limits if each[axis][2] >= least), None):
            groups.append((least, profile | {axis: [least, least, min(most, profile[axis][2])]}))
    return groups


def _flow(profile: Profile, total_frames: int | None) -> Profile:
    shortest_prompt = profile["total_frames"][0] - profile["frames"][0]
    if total_frames is not None:
        profile = _at_most(profile, total_frames=total_frames)
    return _at_most(profile, frames=profile["total_frames"][2] - shortest_prompt)


def _at_most(profile: Profile, **bounds: int) -> Profile:
    return profile | {axis: [min(length, most) for length in profile[axis]] for axis, most in bounds.items()}
