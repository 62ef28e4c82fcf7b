"""Divides memory among the models. Every process works out the same plan, so none has to ask another."""

from collections.abc import Sequence
from dataclasses import dataclass

from .errors import SetupError
from .manifest import CompanionManifest, Manifest, PartManifest
from .settings import MEBIBYTE, Settings

# An estimate for a CUDA context with the kernels that we load. Triton's own process has one too.
CONTEXT = 400 * MEBIBYTE
# Working memory of each GPU process. docs/gpu.md says where the figures come from.
WORKSPACE_MB = {"conditioning_encoders": 500, "gpt_decoder": 150, "s2mel": 1000, "bigvgan": 450}
FLOAT32_WORKSPACE_MB = WORKSPACE_MB | {"conditioning_encoders": 900}


@dataclass(frozen=True)
class MemoryPlan:
    slots: int  # Of the KV cache, or 0 without IndexTTS.
    weights: dict[str, int]  # Bytes, by model.
    others: dict[str, int]  # Bytes of working memory and cache, by model. Empty on a CPU.


def slot_bytes(manifest: Manifest) -> int:
    """A slot can hold the longest sequence, so none is ever evicted half way."""
    talker = manifest.talker
    return 2 * talker.layers * talker.capacity * talker.width * (4 if manifest.precision == "float32" else 2)


def plan_memory(
    manifest: PartManifest, settings: Settings, card: int, neighbours: Sequence[PartManifest] = ()
) -> MemoryPlan:
    """`card` is the GPU's memory in bytes, or 0 on a CPU. `neighbours` are the other parts that use it."""
    parts = [manifest, *neighbours]
    speech = next((part for part in parts if isinstance(part, Manifest)), None)
    slot, slots = (slot_bytes(speech), _most_slots(speech, settings)) if speech else (0, 0)
    workspace = {model: size * MEBIBYTE for part in parts for model, size in _workspace_mb(part).items()}
    graphs = [graph for part in parts for graph in part.graphs.values()]
    weights = {
        model: sum(graph.weight_bytes for graph in graphs if model in graph.models) for model in workspace
    }
    if not card:
        return MemoryPlan(slots, weights, {})

    fixed = (len(workspace) + 1) * CONTEXT + sum(weights.values()) + sum(workspace.values())
    budget = min(settings.device_memory_mb * MEBIBYTE or card, card)
    if budget < fixed + slot:
        raise SetupError(
            f"this repository needs {_mebibytes(fixed + slot)} MB on the GPU, "
            f"and may use {_mebibytes(budget)}. "
            "Raise --device-memory-mb, or export with --precision float16."
        )
    if speech:
        slots = min(slots, (budget - fixed) // slot)
        workspace["gpt_decoder"] += slots * slot
    spare = (budget - fixed - slots * slot) // len(workspace)
    return MemoryPlan(slots, weights, {model: size + spare for model, size in workspace.items()})


def _most_slots(manifest: Manifest, settings: Settings) -> int:
    slot = slot_bytes(manifest)
    slots = min(settings.kv_cache_mb * MEBIBYTE // slot, settings.max_sequences, manifest.talker.max_batch)
    if slots < 1:
        raise SetupError(f"--kv-cache-mb must be at least {_mebibytes(slot)}, to hold one sequence")
    return slots


def _workspace_mb(part: PartManifest) -> dict[str, int]:
    if isinstance(part, CompanionManifest):
        return {part.model: part.workspace_mb}
    return FLOAT32_WORKSPACE_MB if part.precision == "float32" else WORKSPACE_MB


def _mebibytes(size: int) -> int:
    return -(-size // MEBIBYTE)
