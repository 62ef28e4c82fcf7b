"""Narrows a graph's optimisation profiles from all that export allows to what the memory plan serves.

TensorRT times its kernels, and sizes its scratch memory, for a profile's largest shapes. A profile bounds
each axis by itself, so a bound on batch size times frames takes several profiles, with fewer frames for
larger batches.
"""

import sys
from dataclasses import replace

from ..engines.interface import bucket, buckets_up_to
from ..engines.kv_cache import PREFILL_SPAN
from ..manifest.specs import MAX, MIN, GraphSpec, Profile
from .cache_plan import BATCH_BUCKETS, CachePlan
from .memory_plan import MemoryPlan, Workload

# These are the smallest and the largest batch size of each profile. The last goes up to the exported limit.
# No profile then allows more than twice the frames that are served.
BATCH_SIZE_RANGES = [(1, 1), (2, 3), (4, sys.maxsize)]
# A profile of decode steps allows at most so many positions in all its slots, which a build may allocate.
MOST_PROFILED_POSITIONS = 98304


def served_spec(graph: str, spec: GraphSpec, plan: MemoryPlan) -> GraphSpec:
    """Returns the spec of the graph called `graph`, with only the shapes that this plan can send it."""
    match graph:
        case "gpt":
            return replace(spec, limits=_decoder_profiles(spec, plan.cache))
        case "bigvgan":
            return replace(spec, limits=_vocoder_profiles(spec, plan.workload))
        case "flow_step":
            return replace(spec, limits=_flow_profiles(spec, plan.workload))
        case "whisper":
            most = plan.workload.aligner_windows
            return replace(spec, limits=[_at_most(each, "requests", most) for each in spec.limits])
        case _:
            return spec


def _decoder_profiles(spec: GraphSpec, cache: CachePlan) -> list[Profile]:
    """Gives steps of more sequences smaller slots. Sizes are rounded up, so that plans seldom change."""
    steps, *prefills = spec.limits
    slots = bucket(cache.slots, buckets_up_to(steps["sequences"][MAX], BATCH_BUCKETS))
    prefills = [_at_most(profile, "sequences", slots) for profile in prefills]
    if spec.is_paged:
        return [_at_most(steps, "sequences", slots), *prefills]
    if spec.gives_new_state:
        prefills = [_at_most(profile, "span", PREFILL_SPAN) for profile in prefills]
    positions = 1 << (cache.positions - 1).bit_length()
    profiles, smallest = [], 1
    while smallest <= slots:
        size = min(cache.capacity, positions // smallest)
        largest = min(slots, min(2 * positions, MOST_PROFILED_POSITIONS) // size)
        profile = _at_most(_at_most(steps, "capacity", size), "span", size)
        profiles.append(profile | {"sequences": [smallest, smallest, max(smallest, largest)]})
        smallest = max(smallest, largest) + 1
    return [*profiles, *prefills]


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
