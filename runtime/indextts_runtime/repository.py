"""An exported repository, opened for serving."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .engine import Device
from .manifest import Manifest
from .settings import Settings


@dataclass(frozen=True)
class Repository:
    root: Path
    manifest: Manifest
    settings: Settings

    @classmethod
    def open(cls, root: Path, settings: Settings | None = None) -> "Repository":
        return cls(root, Manifest.load(root), settings or Settings())

    @cached_property
    def device(self) -> Device:
        from .onnx_engine import OnnxCpu  # Here, so that models without a graph do not pay for the import.

        return OnnxCpu(self.root, self.manifest, self.settings.threads)
