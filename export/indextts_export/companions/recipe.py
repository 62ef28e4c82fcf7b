"""What export must be told of a companion, and the export that follows from it."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from indextts_runtime.manifest.manifests import CompanionManifest

from ..checkpoint.tensor_file import TensorFile
from ..checks.mixed_precision import choose_float32_layers
from ..errors import ExportError
from ..graphs.graph import Graph
from ..graphs.target import Target
from ..repository.part import announce, fingerprint, is_current, model_folders, write_part
from ..repository.staging import staged


@dataclass(frozen=True)
class Recipe:
    model: str  # Its folder in model_repository/.
    repository: str  # On the hub.
    files: tuple[str, ...]  # The first is downloaded. A model directory may hold any of them.
    prefixes: tuple[str, ...]  # Of the tensors that are read.
    load: Callable[..., tuple[list[Graph], dict[str, int]]]  # Gives the graphs, and the manifest's `sizes`.
    workspace_mb: int

    def locate(self, checkpoint: Path | None) -> Path:
        if checkpoint is None:
            from ..checkpoint.hub import Downloader

            return Downloader().fetch(self.repository, self.files[0])
        for path in [checkpoint, *(checkpoint / name for name in self.files)]:
            if path.is_file():
                return path
        raise ExportError(
            f"{checkpoint} does not hold {self.repository}: it has no {' or '.join(self.files)}"
        )

    def export(
        self, path: Path, destination: Path, target: Target, skip_if_current: bool = False, **options: int
    ) -> None:
        """Adds the model to a repository, or replaces it there. `options` are passed to `load`."""
        origin = fingerprint([path], target, **options)
        if skip_if_current and is_current(destination, origin):
            print(f"{destination} is up to date")
            return
        with staged(destination) as root:
            graphs, sizes = self.load(TensorFile(path, only=self.prefixes), **options)
            caches = shutil.ignore_patterns("__pycache__")
            shutil.copytree(model_folders() / self.model, root / self.model, ignore=caches)
            announce(self.model, target)
            written = write_part([choose_float32_layers(graph, target) for graph in graphs], target, root)
            CompanionManifest(
                self.model, origin, **written, sizes=sizes, workspace_mb=self.workspace_mb
            ).save(root)
        print(f"Wrote {destination / self.model}")
