"""Divides memory among the models. Every process works out the same plan, so none has to ask another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import SetupError
from ..manifest.manifests import Manifest, OptionalManifest, PartManifest
from ..settings import MEBIBYTE, Settings

# This estimates a process's CUDA context with the kernels that we load. Triton's own process has one too.
CONTEXT = 400 * MEBIBYTE
# TensorRT has an execution context for each captured run of a graph, and this estimates the memory of one.
EXECUTION_CONTEXT = MEBIBYTE
FLOW_CONTEXTS = 100  # The flow step has at most so many for each count of branches.
# A decode step's graphs have so many for each batch size, and a slot adds at most one size.
STEP_CONTEXTS = 15
OTHER_CONTEXTS = 8  # This covers any other graph's profiles and captured shapes, and the decoder's prefills.
# A model's workspace is its working memory. docs/operate/gpu.md explains these and the workloads' figures.
WORKSPACE_MB = {"conditioning_encoders": 550, "gpt_decoder": 250}
FLOAT32_WORKSPACE_MB = WORKSPACE_MB | {"conditioning_encoders": 950}
# This layer of a conformer holds the encoders' largest tensor. Every other peak is in float32 anyway.
LARGEST_LAYER = ".subsample"


@dataclass(frozen=True)
class Workload:
    """Bounds the mel frames that S2Mel and BigVGAN take on at once, and gives the workspace that they need.

    There are only two workloads, so that a small change to the settings does not rebuild TensorRT's plans.
    """

    vocoder_frames: int  # This bounds a batch of BigVGAN.
    flow_batch_frames: int  # This bounds a batch of several requests, prompts and padding included.
    flow_row_frames: int | None  # This bounds a segment with its prompt. None allows the longest possible.
    flow_begun_frames: int | None  # No mel request begins while those that have begun hold this many.
    bigvgan_mb: int
    s2mel_mb: int
    prompt_cache_mb: int | None  # This lowers the setting of that name.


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
SLOTS_BEFORE_LARGE = 8  # With fewer slots, memory is better spent on KV cache than on larger batches.


@dataclass(frozen=True)
class MemoryPlan:
    """Says how much memory each model may use, and how much work that allows."""

    slots: int  # The KV cache has this many. It is 0 without IndexTTS.
    weight_bytes: dict[str, int]  # by model
    working_bytes: dict[str, int]  # This is each model's workspace and KV cache. It is empty on a CPU.
    workload: Workload = LARGE
    prompt_cache_bytes: int = 0  # S2Mel may keep this much of prompts' keys and values.


def slot_bytes(manifest: Manifest) -> int:
    """Returns the size of a KV cache slot. It holds the longest sequence, so none is evicted half way."""
    gpt = manifest.graphs["gpt"]
    total = 0
    for name, shape in gpt.state.items():
        element_bytes = 4 if gpt.state_precision(name) == "float32" else 2
        total += math.prod(map(int, shape[1:])) * element_bytes
    return total


def plan_memory(
    manifest: PartManifest, settings: Settings, gpu_bytes: int, neighbours: Sequence[PartManifest] = ()
) -> MemoryPlan:
    """Plans for a part and its `neighbours`, the other parts on the GPU. `gpu_bytes` is 0 on a CPU."""
    parts = [manifest, *neighbours]
    indextts = next((part for part in parts if isinstance(part, Manifest)), None)
    sequence_bytes = _sequence_bytes(indextts) if indextts else 0
    slots = _max_slots(indextts, settings) if indextts else 0
    large_workspace = _workspace_bytes(parts, LARGE, settings)
    weights = {model: _weight_bytes(parts, model) for model in large_workspace}
    if not gpu_bytes:
        return MemoryPlan(slots, weights, {}, LARGE, _prompt_cache_bytes(LARGE, settings))

    # Weights and CUDA contexts come first. Each model is a process with a context, and so is Triton.
    budget = min(settings.device_memory_mb * MEBIBYTE or gpu_bytes, gpu_bytes)
    free = budget - (len(weights) + 1) * CONTEXT - sum(weights.values())
    free -= sum(map(_execution_contexts, parts)) * EXECUTION_CONTEXT

    # Workspaces come next, for the large workload if that leaves room for enough sequences.
    needed_for_large = sum(large_workspace.values()) + min(slots, SLOTS_BEFORE_LARGE) * sequence_bytes
    workload = LARGE if needed_for_large <= free else SMALL
    workspace = _workspace_bytes(parts, workload, settings)
    free -= sum(workspace.values())
    if free < sequence_bytes:
        raise SetupError(
            f"this repository needs {_mebibytes(budget - free + sequence_bytes)} MB on the GPU, "
            f"and may use {_mebibytes(budget)} of the card's {_mebibytes(gpu_bytes)}. "
            "Close other programs that use the card, raise --device-memory-mb if you gave it, "
            "or export with --precision float16."
        )

    # The KV cache takes what it can use of the rest, and the models share what is then left equally.
    if indextts:
        slots = min(slots, free // sequence_bytes)
        workspace["gpt_decoder"] += slots * sequence_bytes
    spare = (free - slots * sequence_bytes) // len(workspace)
    working = {model: size + spare for model, size in workspace.items()}
    return MemoryPlan(slots, weights, working, workload, _prompt_cache_bytes(workload, settings))


def _weight_bytes(parts: Sequence[PartManifest], model: str) -> int:
    graphs = [graph for part in parts for graph in part.graphs.values()]
    return sum(graph.weight_bytes for graph in graphs if model in graph.models)


def _max_slots(manifest: Manifest, settings: Settings) -> int:
    slot = slot_bytes(manifest)
    slots = min(settings.kv_cache_mb * MEBIBYTE // slot, settings.max_sequences, manifest.talker.max_batch)
    if slots < 1:
        raise SetupError(f"--kv-cache-mb must be at least {_mebibytes(slot)}, to hold one sequence")
    return slots


def _sequence_bytes(manifest: Manifest) -> int:
    """Returns what one sequence costs.

    That is its slot, its latents, and a float32 copy that attention may make of one layer's keys and values.
    """
    talker = manifest.talker
    floats = 2 * talker.capacity * talker.width + talker.max_codes * talker.latent_width
    contexts = STEP_CONTEXTS * EXECUTION_CONTEXT if manifest.engine == "tensorrt" else 0
    return slot_bytes(manifest) + 4 * floats + contexts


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
            sizes_mb[part.model] = part.workspace_mb + _rounding_mb(part)
        else:
            sizes_mb |= FLOAT32_WORKSPACE_MB if _largest_layer_is_float32(part) else WORKSPACE_MB
            sizes_mb |= {"s2mel": workload.s2mel_mb, "bigvgan": workload.bigvgan_mb}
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


def _rounding_mb(part: OptionalManifest) -> int:
    """Returns what torch's allocator loses by packing weights into blocks. IndexTTS's figures include it."""
    weights = sum(graph.weight_bytes for graph in part.graphs.values())
    return _mebibytes(weights // 10) if part.engine == "torch" else 0


def _mebibytes(size: int) -> int:
    return math.ceil(size / MEBIBYTE)
