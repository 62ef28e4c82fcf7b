"""An exported repository, opened for serving."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from .engines.base import Device, Engine
from .engines.choose import open_device
from .manifest import Manifest
from .memory_plan import MemoryPlan, plan_memory
from .settings import Settings


@dataclass(frozen=True)
class Repository:
    root: Path
    manifest: Manifest
    settings: Settings
    model: str = ""  # The Triton model that this process runs, whose share of the GPU it keeps to.

    @classmethod
    def open(cls, root: Path, settings: Settings | None = None, model: str = "") -> Self:
        return cls(root, Manifest.load(root), settings or Settings(), model)

    @cached_property
    def device(self) -> Device:
        """Opened on first use, so that a model without a graph never touches the GPU."""
        device = open_device(self.manifest, self.settings)
        plan = plan_memory(self.manifest, self.settings, device.memory)
        if self.model in plan.others:
            device.limit(plan.weights[self.model], plan.others[self.model])
        return device

    @property
    def memory_plan(self) -> MemoryPlan:
        return plan_memory(self.manifest, self.settings, self.device.memory)

    @property
    def records_at_start(self) -> bool:
        """On a CPU it would only delay the start, as there is nothing to record."""
        return bool(self.device.memory)

    def load(self, graph: str) -> Engine:
        facts = self.manifest.graphs[graph]
        return self.device.open(self.root / facts.path, facts)
