"""Divides memory among the models. Every process works out the same plan, so none has to ask another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..engines.kv_cache import SLOT_STEP
from ..errors import SetupError
from ..manifest.manifests import Manifest, OptionalManifest, PartManifest
from ..manifest.specs import ALIGNER_WINDOWS, MAX
from ..settings import MEBIBYTE, Settings
from .cache_plan import USUAL_POSITIONS, CachePlan

# This estimates a process's CUDA context with the kernels that we load. Triton's own process has one too.
CONTEXT = 400 * MEBIBYTE
# TensorRT has an execution context for each captured run of a graph, and this estimates the memory of one.
EXECUTION_CONTEXT = MEBIBYTE
FLOW_CONTEXTS = 100  # The flow step has at most so many for each count of branches.
STEP_CONTEXTS = 15  # A decode step's graphs have at most so many for each batch size.
OTHER_CONTEXTS = 8  # This covers any other graph's profiles and captured shapes.
# A model's workspace is its working memory. docs/operate/gpu.md explains these and the workloads' figures.
WORKSPACE_MB = {"conditioning_encoders": 550, "gpt_decoder": 190}
FLOAT32_WORKSPACE_MB = WORKSPACE_MB | {"conditioning_encoders": 950}
# This layer of a conformer holds the encoders' largest tensor. Every other peak is in float32 anyway.
LARGEST_LAYER = ".subsample"


@dataclass(frozen=True)
class Workload:
    """Bounds the mel frames that S2Mel and BigVGAN take on at once, and gives the workspace that they need.

    There are only three workloads, so that a small change to the settings does not rebuild TensorRT's plans.
    """

    vocoder_frames: int  # This bounds a batch of BigVGAN.
    flow_batch_frames: int  # This bounds a batch of several requests, prompts and padding included.
    flow_row_frames: int | None  # This bounds a segment with its prompt. None allows the longest possible.
    flow_begun_frames: int | None  # No mel request begins while those that have begun hold this many.
    bigvgan_mb: int
    s2mel_mb: int
    prompt_cache_mb: int | None  # This lowers the setting of that name.
    aligner_windows: int = ALIGNER_WINDOWS  # This bounds a batch of the aligner.


LARGE = Workload(
    vocoder_frames=1024,
    flow_batch_frames=6400,
    flow_row_frames=None,
    flow_begun_frames=32768,
    bigvgan_mb=750,
    s2mel_mb=2600,
    prompt_cache_mb=None,
)
SMALL = Workload(
    vocoder_frames=512,
    flow_batch_frames=2048,
    flow_row_frames=6500,  # This fits the longest clip and the longest segment at default settings, 60 s.
    flow_begun_frames=8192,
    bigvgan_mb=400,
    s2mel_mb=1200,
    prompt_cache_mb=256,
)
LEAST = Workload(
    vocoder_frames=256,
    flow_batch_frames=1024,
    flow_row_frames=4400,  # This fits the longest clip and a segment of 36 s.
    flow_begun_frames=4096,
    bigvgan_mb=260,
    s2mel_mb=700,
    prompt_cache_mb=128,
    aligner_windows=1,
)
POSITIONS_BEFORE_LARGE = 8192  # With fewer, memory is better spent on KV cache than on larger batches.
MAX_CPU_SLOTS = 32


@dataclass(frozen=True)
class MemoryPlan:
    """Says how much memory each model may use, and how much work that allows."""

    cache: CachePlan  # It is empty without IndexTTS.
    weight_bytes: dict[str, int]  # by model
    working_bytes: dict[str, int]  # This is each model's workspace and KV cache. It is empty on a CPU.
    workload: Workload = LARGE
    prompt_cache_bytes: int = 0  # S2Mel may keep this much of prompts' keys and values.


def position_bytes(manifest: Manifest) -> int:
    """Returns the size of one position's keys and values, in all layers."""
    gpt = manifest.graphs["gpt"]
    return manifest.talker.width * sum(
        4 if gpt.state_precision(x) == "float32" else 2 for x in gpt.cache_names
    )


def plan_memory(
    manifest: PartManifest, settings: Settings, gpu_bytes: int, neighbours: Sequence[PartManifest] = ()
) -> MemoryPlan:
    """Plans for a part and its `neighbours`, the other parts on the GPU. `gpu_bytes` is 0 on a CPU."""
    parts = [manifest, *neighbours]
    indextts = next((part for part in parts if isinstance(part, Manifest)), None)
    # These are the caches to choose from, the largest first.
    caches = _caches(indextts, settings, is_gpu=bool(gpu_bytes)) if indextts else [CachePlan()]
    weights = {model: _weight_bytes(parts, model) for model in _workspace_bytes(parts, LARGE, settings)}
    if not gpu_bytes:
        return MemoryPlan(caches[0], weights, {}, LARGE, _prompt_cache_bytes(LARGE, settings))

    # Weights and CUDA contexts come first. Each model is a process with a context, and so is Triton.
    budget = min(settings.device_memory_mb * MEBIBYTE or gpu_bytes, gpu_bytes)
    free = budget - (len(weights) + 1) * CONTEXT - sum(weights.values())
    free -= sum(map(_execution_contexts, parts)) * EXECUTION_CONTEXT

    def cost(cache: CachePlan) -> int:
        return _cache_bytes(indextts, cache) if indextts else 0

    # Workspaces come next, for the largest workload that leaves room for enough of a cache.
    for workload, positions in [(LARGE, POSITIONS_BEFORE_LARGE), (SMALL, 0), (LEAST, 0)]:
        workspace = _workspace_bytes(parts, workload, settings)
        room = free - sum(workspace.values())
        cache = next((each for each in caches if cost(each) <= room), None)
        if cache and cache.positions >= min(positions, caches[0].positions):
            break
    else:
        raise SetupError(
            f"this repository needs {_mebibytes(budget - room + cost(caches[-1]))} MB on the GPU, "
            f"and may use {_mebibytes(budget)} of the card's {_mebibytes(gpu_bytes)}. "
            "Close other programs that use the card, raise --device-memory-mb if you gave it, "
            "or export with --precision float16."
        )

    # The KV cache has taken what it can use of the rest, and the models share what is then left equally.
    if indextts:
        workspace["gpt_decoder"] += cost(cache)
    spare = (room - cost(cache)) // len(workspace)
    working = {model: size + spare for model, size in workspace.items()}
    return MemoryPlan(cache, weights, working, workload, _prompt_cache_bytes(workload, settings))


def _weight_bytes(parts: Sequence[PartManifest], model: str) -> int:
    graphs = [graph for part in parts for graph in part.graphs.values()]
    return sum(graph.weight_bytes for graph in graphs if model in graph.models)


def _caches(manifest: Manifest, settings: Settings, is_gpu: bool) -> list[CachePlan]:
    """Lists every cache that the settings allow, from the largest down to one for the longest sequence."""
    talker, size = manifest.talker, position_bytes(manifest)
    allowed = settings.kv_cache_mb * MEBIBYTE // size // SLOT_STEP * SLOT_STEP
    if allowed < talker.capacity:
        least = _mebibytes(talker.capacity * size)
        raise SetupError(f"--kv-cache-mb must be at least {least}, to hold the longest sequence")
    # A CPU gains little from a larger batch, so by default it has only as many as never have to wait.
    usual = talker.max_batch if is_gpu else min(MAX_CPU_SLOTS, allowed // talker.capacity)
    slots = min(settings.max_sequences or usual, talker.max_batch)
    each = min(USUAL_POSITIONS, talker.capacity)
    sizes = range(min(allowed, slots * talker.capacity), talker.capacity - 1, -SLOT_STEP)
    return [
        CachePlan(min(slots, size // each), size, talker.capacity)
        for size in (sizes if is_gpu else sizes[:1])
    ]


def _cache_bytes(manifest: Manifest, cache: CachePlan) -> int:
    """Returns what the cache costs, with all else that grows with it."""
    talker, gpt = manifest.talker, manifest.graphs["gpt"]
    # A sequence's prompt may wait to be read, and a beam keeps its latents until its search ends.
    longest_prompt = max(profile["rows"][MAX] for profile in gpt.limits)
    floats = cache.slots * max(longest_prompt * talker.width, talker.max_codes * talker.latent_width)
    if not gpt.is_paged:  # Attention may make a float32 copy of one layer's keys and values.
        floats += 2 * cache.positions * talker.width
    contexts = STEP_CONTEXTS * len(cache.batch_sizes) if manifest.engine == "tensorrt" else 0
    positions = cache.positions + longest_prompt * gpt.gives_new_state
    return positions * position_bytes(manifest) + 4 * floats + contexts * EXECUTION_CONTEXT


def _execution_contexts(part: PartManifest) -> int:
    """Counts TensorRT's execution contexts, but for those of the decoder's steps."""
    if part.engine != "tensorrt":
        return 0
    count = sum(OTHER_CONTEXTS if graph.replayable else len(graph.limits) for graph in part.graphs.values())
    if isinstance(part, Manifest):
        count += FLOW_CONTEXTS * (2 if part.s2mel.guide_every > 1 else 1)
    return count


def _workspace_bytes(parts: Sequence[PartManifest], workload: Workload, settings: Settings) -> dict[str, int]:
    """Returns the working memory of each model that runs a graph."""
    sizes_mb = {}
    for part in parts:
        if isinstance(part, OptionalManifest):
            share = workload.aligner_windows / ALIGNER_WINDOWS if part.model == "aligner" else 1
            sizes_mb[part.model] = math.ceil(share * part.workspace_mb) + _rounding_mb(part, part.model)
        else:
            sizes_mb |= FLOAT32_WORKSPACE_MB if _largest_layer_is_float32(part) else WORKSPACE_MB
            sizes_mb |= {"s2mel": workload.s2mel_mb, "bigvgan": workload.bigvgan_mb}
            sizes_mb["gpt_decoder"] += _rounding_mb(part, "gpt_decoder")
            sizes_mb["s2mel"] += _cached_prompts_mb(part, workload, settings)
    return {model: size * MEBIBYTE for model, size in sizes_mb.items()}


def _prompt_cache_bytes(workload: Workload, settings: Settings) -> int:
    return min(settings.prompt_cache_mb, workload.prompt_cache_mb or settings.prompt_cache_mb) * MEBIBYTE


def _cached_prompts_mb(part: PartManifest, workload: Workload, settings: Settings) -> int:
    """Returns what the prompt cache takes, with a batch's two branches of prompts and one copy of them."""
    if "flow_prompt" not in part.graphs:
        return 0
    _, _, tensors, _, width = part.graphs["flow_step"].inputs["prompt"]
    batch = workload.flow_batch_frames * 2 * int(tensors) * int(width) * 2  # They are in float16.
    return _mebibytes(_prompt_cache_bytes(workload, settings) + 2 * batch)


def _largest_layer_is_float32(part: PartManifest) -> bool:
    float32_layers = [layer for graph in part.graphs.values() for layer in graph.float32_layers]
    return part.precision == "float32" or any(layer.endswith(LARGEST_LAYER) for layer in float32_layers)


def _rounding_mb(part: PartManifest, model: str) -> int:
    """Returns what torch's allocator loses by packing weights into blocks. The other figures include it."""
    return _mebibytes(_weight_bytes([part], model) // 10) if part.engine == "torch" else 0


def _mebibytes(size: int) -> int:
    return math.ceil(size / MEBIBYTE)
