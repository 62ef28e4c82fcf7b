"""Opens the parts of an exported repository, so that a model can load their graphs."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, cast

from ..engines.clock import Clock, ClockedEngine
from ..engines.interface import Device, Engine
from ..engines.selection import open_device
from ..manifest.discovery import load_manifests
from ..manifest.exported_parts import check_format
from ..manifest.manifests import Manifest, OptionalManifest, PartManifest
from ..manifest.specs import GraphSpec
from ..settings import MEBIBYTE, Settings
from .memory_plan import CONTEXT, MemoryPlan, plan_memory
from .profiles import served_spec

# These models run long batches, which a decode step should not have to wait for.
YIELDING_MODELS = ("s2mel", "bigvgan", "aligner")


@dataclass(frozen=True)
class Part:
    """Holds graphs that were exported together, and loads them on the device that runs them."""

    root: Path
    manifest: PartManifest
    settings: Settings
    model: str = ""  # This process runs this Triton model, and keeps to its share of the GPU.
    clock: Clock | None = None
    # `load` returns these graphs' engines, and does not load them again.
    engines: dict[str, Engine] = field(default_factory=dict, init=False, compare=False)

    @cached_property
    def device(self) -> Device:
        """Opens the device on first use, so that a model without a graph never touches the GPU."""
        if self.model in YIELDING_MODELS:
            # Under MPS, 1 means below normal. CUDA reads it when the process first uses the GPU.
            os.environ.setdefault("CUDA_MPS_CLIENT_PRIORITY", "1")
        device = open_device(self.manifest, self.settings)
        plan = self._plan(device.gpu_bytes)
        if self.model in plan.working_bytes:
            device.limit(plan.weight_bytes[self.model], plan.working_bytes[self.model])
        return device

    @property
    def is_indextts(self) -> bool:
        return isinstance(self.manifest, Manifest)

    @cached_property
    def memory_plan(self) -> MemoryPlan:
        return self._plan(self.device.gpu_bytes)

    @property
    def captures_at_start(self) -> bool:
        """Tells whether to capture CUDA graphs at start-up. A CPU has none, so there it only wastes time."""
        return self.device.is_gpu

    def spec(self, graph: str) -> GraphSpec:
        """Returns a graph's spec. On a GPU its profiles are narrowed to what the memory plan serves."""
        spec = self.manifest.graphs[graph]
        if not self.device.is_gpu:
            return spec
        return served_spec(graph, spec, self.memory_plan)

    def load(self, graph: str) -> Engine:
        if graph in self.engines:
            return self.engines[graph]
        spec = self.spec(graph)
        engine = self.device.open(self.root / spec.path, spec)
        return ClockedEngine(engine, self.clock) if self.clock else engine

    def _plan(self, gpu_bytes: int) -> MemoryPlan:
        neighbours = self._other_parts_on_gpu() if gpu_bytes else []
        return plan_memory(self.manifest, self.settings, gpu_bytes, neighbours)

    def _other_parts_on_gpu(self) -> list[PartManifest]:
        return [
            other
            for other in load_manifests(self.root)
            if other.model != self.manifest.model and (self.settings.device or other.device) != "cpu"
        ]


@dataclass(frozen=True)
class Repository(Part):
    """Opens the IndexTTS part of a repository for serving."""

    manifest: Manifest

    @classmethod
    def open(cls, root: Path, settings: Settings | None = None) -> Self:
        check_format(root)
        return cls(root, Manifest.load(root), settings or Settings())


@dataclass(frozen=True)
class OptionalPart(Part):
    """Opens the aligner, or one companion, for serving."""

    manifest: OptionalManifest


def open_parts(root: Path, settings: Settings, model: str = "") -> list[Part]:
    return [
        Repository(root, manifest, settings, model)
        if isinstance(manifest, Manifest)
        else OptionalPart(root, cast(OptionalManifest, manifest), settings, model)
        for manifest in load_manifests(root)
    ]


def within_free_memory(root: Path, settings: Settings) -> Settings:
    """Lowers `device_memory_mb` to what is free on the GPU now, so that every process plans with one figure.

    This process's own CUDA context counts as free, since the plan has one for Triton's process.
    """
    for manifest in load_manifests(root):
        if (settings.device or manifest.device) != "cpu":
            device = cast(Any, open_device(manifest, settings))
            free_mb = min(device.free_memory() + CONTEXT, device.gpu_bytes) // MEBIBYTE
            return replace(settings, device_memory_mb=min(settings.device_memory_mb or free_mb, free_mb))
    return settings
