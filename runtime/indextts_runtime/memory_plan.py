"""Divides memory among the models. Every process works out the same plan, so none has to ask another."""

from dataclasses import dataclass

from .errors import SetupError
from .manifest import Manifest
from .settings import MEBIBYTE, Settings

# An estimate for a CUDA context with the kernels that we load. Triton's own process has one too.
CONTEXT = 400 * MEBIBYTE
# Working memory of each GPU process. docs/gpu.md says where the figures come from.
WORKSPACE_MB = {"conditioning_encoders": 500, "gpt_decoder": 150, "s2mel": 1000, "bigvgan": 450}
FLOAT32_WORKSPACE_MB = WORKSPACE_MB | {"conditioning_encoders": 900}


@dataclass(frozen=True)
class MemoryPlan:
    slots: int  # Of the KV cache.
    weights: dict[str, int]  # Bytes, by model.
    others: dict[str, int]  # Bytes of working memory and cache, by model. Empty on a CPU.


def slot_bytes(manifest: Manifest) -> int:
    """A slot can hold the longest sequence, so none is ever evicted half way."""
    talker = manifest.talker
    return 2 * talker.layers * talker.capacity * talker.width * (4 if manifest.precision == "float32" else 2)


def plan_memory(manifest: Manifest, settings: Settings, card: int) -> MemoryPlan:
    """`card` is the GPU's memory in bytes, or 0 on a CPU."""
    slot = slot_bytes(manifest)
    slots = min(settings.kv_cache_mb * MEBIBYTE // slot, settings.max_sequences, manifest.talker.max_batch)
    if slots < 1:
        raise SetupError(f"--kv-cache-mb must be at least {_mebibytes(slot)}, to hold one sequence")
    weights = {
        model: sum(graph.weight_bytes for graph in manifest.graphs.values() if model in graph.models)
        for model in WORKSPACE_MB
    }
    if not card:
        return MemoryPlan(slots, weights, {})

    workspace = FLOAT32_WORKSPACE_MB if manifest.precision == "float32" else WORKSPACE_MB
    fixed = (len(workspace) + 1) * CONTEXT + sum(weights.values()) + sum(workspace.values()) * MEBIBYTE
    budget = min(settings.device_memory_mb * MEBIBYTE or card, card)
    slots = min(slots, (budget - fixed) // slot)
    if slots < 1:
        raise SetupError(
            f"this repository needs {_mebibytes(fixed + slot)} MB on the GPU, "
            f"and may use {_mebibytes(budget)}. "
            "Raise --device-memory-mb, or export with --precision float16."
        )
    spare = (budget - fixed - slots * slot) // len(workspace)
    others = {model: size * MEBIBYTE + spare for model, size in workspace.items()}
    others["gpt_decoder"] += slots * slot
    return MemoryPlan(slots, weights, others)


def _mebibytes(size: int) -> int:
    return -(-size // MEBIBYTE)
