"""Divides memory among the models. Every process works out the same plan, so none has to ask another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import SetupError
from ..manifest.manifests import CompanionManifest, Manifest, PartManifest
from ..settings import MEBIBYTE, Settings

# An estimate for a CUDA context with the kernels that we load. Triton's own process has one too.
CONTEXT = 400 * MEBIBYTE
# Working memory, here and in the workloads. docs/gpu.md says where the figures come from.
WORKSPACE_MB = {"conditioning_encoders": 550, "gpt_decoder": 250}
FLOAT32_WORKSPACE_MB = WORKSPACE_MB | {"conditioning_encoders": 950}
# This layer of a conformer holds the encoders' largest tensor. Every other peak is in float32 anyway.
LARGEST_LAYER = ".subsample"


@dataclass(frozen=True)
class Workload:
    """The most that S2Mel and BigVGAN take on at once, in mel frames, and the working memory that it needs.

    There are only two, so that a small change to the settings does not rebuild TensorRT's plans.
    """

    vocoder_frames: int  # In a batch.
    flow_batch_frames: int  # In a batch of several rows, prompts and padding included.
    flow_captured_frames: int  # In a row that has a CUDA graph, whose memory serves nothing else.
    flow_row_frames: int | None  # In a segment with its prompt. None allows the longest possible.
    flow_begun_frames: int | None  # No passage begins while those that have begun hold this many.
    bigvgan_mb: int
    s2mel_mb: int


LARGE = Workload(
    vocoder_frames=1024,
    flow_batch_frames=6400,
    flow_captured_frames=6400,
    flow_row_frames=None,
    flow_begun_frames=32768,
    bigvgan_mb=750,
    s2mel_mb=2600,
)
SMALL = Workload(
    vocoder_frames=512,
    flow_batch_frames=2048,
    flow_captured_frames=2048,
    flow_row_frames=6500,  # The longest segment at the default settings, 60 s, beside the longest clip.
    flow_begun_frames=8192,
    bigvgan_mb=400,
    s2mel_mb=1200,
)
SLOTS_BEFORE_LARGE = 8  # With fewer, memory gains more as KV cache than as larger batches.


@dataclass(frozen=True)
class MemoryPlan:
    slots: int  # Of the KV cache, or 0 without IndexTTS.
    weights: dict[str, int]  # Bytes, by model.
    others: dict[str, int]  # Bytes of working memory and cache, by model. Empty on a CPU.
    workload: Workload = LARGE


def slot_bytes(manifest: Manifest) -> int:
    """A slot can hold the longest sequence, so none is ever evicted half way."""
    gpt = manifest.graphs["gpt"]
    return sum(
        math.prod(map(int, shape[1:])) * (4 if gpt.state_precision(name) == "float32" else 2)
        for name, shape in gpt.state.items()
    )


def plan_memory(
    manifest: PartManifest, settings: Settings, card: int, neighbours: Sequence[PartManifest] = ()
) -> MemoryPlan:
    """`card` is the GPU's memory in bytes, or 0 on a CPU. `neighbours` are the other parts that use it."""
    parts = [manifest, *neighbours]
    speech = next((part for part in parts if isinstance(part, Manifest)), None)
    sequence, slots = (_sequence_bytes(speech), _most_slots(speech, settings)) if speech else (0, 0)
    graphs = [graph for part in parts for graph in part.graphs.values()]
    weights = {
        model: sum(graph.weight_bytes for graph in graphs if model in graph.models)
        for model in _workspace(parts, LARGE)
    }
    if not card:
        return MemoryPlan(slots, weights, {})

    budget = min(settings.device_memory_mb * MEBIBYTE or card, card)
    free = budget - (len(weights) + 1) * CONTEXT - sum(weights.values())
    large = sum(_workspace(parts, LARGE).values()) + min(slots, SLOTS_BEFORE_LARGE) * sequence
    workload = LARGE if large <= free else SMALL
    workspace = _workspace(parts, workload)
    free -= sum(workspace.values())
    if free < sequence:
        raise SetupError(
            f"this repository needs {_mebibytes(budget - free + sequence)} MB on the GPU, "
            f"and may use {_mebibytes(budget)}. "
            "Raise --device-memory-mb, or export with --precision float16."
        )
    if speech:
        slots = min(slots, free // sequence)
        workspace["gpt_decoder"] += slots * sequence
    spare = (free - slots * sequence) // len(workspace)
    return MemoryPlan(slots, weights, {model: size + spare for model, size in workspace.items()}, workload)


def _most_slots(manifest: Manifest, settings: Settings) -> int:
    slot = slot_bytes(manifest)
    slots = min(settings.kv_cache_mb * MEBIBYTE // slot, settings.max_sequences, manifest.talker.max_batch)
    if slots < 1:
        raise SetupError(f"--kv-cache-mb must be at least {_mebibytes(slot)}, to hold one sequence")
    return slots


def _sequence_bytes(manifest: Manifest) -> int:
    """Its slot, the float32 copy of one layer's keys and values that attention may make, and its latents."""
    talker = manifest.talker
    floats = 2 * talker.capacity * talker.width + talker.max_codes * talker.latent_width
    return slot_bytes(manifest) + 4 * floats


def _workspace(parts: Sequence[PartManifest], workload: Workload) -> dict[str, int]:
    """Bytes, by model."""
    sizes = {}
    for part in parts:
        if isinstance(part, CompanionManifest):
            sizes[part.model] = part.workspace_mb + _rounding_mb(part)
            continue
        is_wide = part.precision == "float32" or any(
            layer.endswith(LARGEST_LAYER) for graph in part.graphs.values() for layer in graph.float32_layers
        )
        sizes |= FLOAT32_WORKSPACE_MB if is_wide else WORKSPACE_MB
        sizes |= {"s2mel": workload.s2mel_mb, "bigvgan": workload.bigvgan_mb}
    return {model: size * MEBIBYTE for model, size in sizes.items()}


def _rounding_mb(part: CompanionManifest) -> int:
    """What torch's allocator loses by packing weights into its blocks. IndexTTS's figures include it."""
    weights = sum(graph.weight_bytes for graph in part.graphs.values())
    return _mebibytes(weights // 10) if part.engine == "torch" else 0


def _mebibytes(size: int) -> int:
    return -(-size // MEBIBYTE)
