"""Narrows a graph's optimisation profiles from all that export allows to what the memory plan serves.

TensorRT times its kernels, and sizes its scratch memory, for a profile's largest shapes. A profile bounds
each axis by itself, so a bound on batch size times frames takes several profiles, with fewer frames for
larger batches.
"""

import math
import sys
from dataclasses import replace

from ..manifest.specs import MAX, MIN, GraphSpec, Profile
from .memory_plan import MemoryPlan, Workload

# These are the smallest and the largest batch size of each profile. The last goes up to the exported limit.
# No profile then allows more than twice the frames that are served.
BATCH_SIZE_RANGES = [(1, 1), (2, 3), (4, sys.maxsize)]
# Slots are rounded up to a multiple of this, so that gaining or losing one seldom rebuilds TensorRT's plan.
# One slot stays one, as the check of a graph would otherwise decode two sequences, and have no room for them.
SEQUENCE_STEP = 4


def served_spec(graph: str, spec: GraphSpec, plan: MemoryPlan) -> GraphSpec:
    """Returns the spec of the graph called `graph`, with only the shapes that this plan can send it."""
    match graph:
        case "gpt":
            return replace(spec, limits=_decoder_profiles(spec, plan.slots))
        case "bigvgan":
            return replace(spec, limits=_vocoder_profiles(spec, plan.workload))
        case "flow_step":
            return replace(spec, limits=_flow_profiles(spec, plan.workload))
        case _:
            return spec


def _decoder_profiles(spec: GraphSpec, slots: int) -> list[Profile]:
    sequences = math.ceil(slots / SEQUENCE_STEP) * SEQUENCE_STEP if slots > 1 else 1
    return [_at_most(profile, "sequences", sequences) for profile in spec.limits]


def _vocoder_profiles(spec: GraphSpec, workload: Workload) -> list[Profile]:
    return [
        _at_most(profile, "frames", workload.vocoder_frames // batch_size)
        for batch_size, profile in _by_batch_size(spec).items()
    ]


def _flow_profiles(spec: GraphSpec, workload: Workload) -> list[Profile]:
    profiles = []
    for batch_size, profile in _by_batch_size(spec).items():
        shortest_prompt = profile["total_frames"][MIN] - profile["frames"][MIN]
        if batch_size > 1:
            profile = _at_most(profile, "total_frames", workload.flow_batch_frames // batch_size)
            if "prompt_frames" in profile:
                profile = _at_most(profile, "prompt_frames", workload.flow_batch_frames // batch_size)
        elif workload.flow_row_frames is not None:
            profile = _at_most(profile, "total_frames", workload.flow_row_frames)
        profiles.append(_at_most(profile, "frames", profile["total_frames"][MAX] - shortest_prompt))
    return profiles


def _by_batch_size(spec: GraphSpec) -> dict[int, Profile]:
    """Returns a profile for each range of batch sizes, keyed by the smallest size of the range.

    It is the first exported profile that allows that size, with its batch axis cut to the range.
    """
    batch_axis = spec.batch_axis
    profiles = {}
    for smallest, largest in BATCH_SIZE_RANGES:
        for exported in spec.limits:
            exported_largest = exported[batch_axis][MAX]
            if exported_largest >= smallest:
                batch_sizes = [smallest, smallest, min(largest, exported_largest)]
                profiles[smallest] = exported | {batch_axis: batch_sizes}
                break
    return profiles


def _at_most(profile: Profile, axis: str, limit: int) -> Profile:
    return profile | {axis: [min(length, limit) for length in profile[axis]]}
