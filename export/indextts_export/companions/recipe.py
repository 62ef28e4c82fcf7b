"""Defines `Recipe`, which finds a companion's weights and exports it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from indextts_runtime.manifest.manifests import OptionalManifest

from ..checkpoint.revisions import Revisions
from ..checkpoint.tensor_file import TensorFile
from ..checks.mixed_precision import choose_float32_layers
from ..errors import ExportError
from ..graphs.graph import Graph
from ..graphs.target import Target
from ..repository.fingerprint import exporter_digest, fingerprint, is_current
from ..repository.licenses import write_licenses
from ..repository.part import announce, copy_model_folder, write_part
from ..repository.source import source_of
from ..repository.staging import staged
from ..resources import check_resources


@dataclass(frozen=True)
class Recipe:
    """Says where a companion's weights are, and how they become graphs."""

    model: str  # This names its folder in model_repository/.
    repository: str  # This names its repository on the Hugging Face hub.
    files: tuple[str, ...]  # The first is downloaded. A model directory may hold any of them.
    prefixes: tuple[str, ...]  # Only the tensors whose names start with one of these are read.
    load: Callable[..., tuple[list[Graph], dict[str, int]]]  # It gives the graphs and the manifest's `sizes`.
    workspace_mb: int  # It needs this much working memory on a GPU.

    def locate(
        self,
        checkpoint: Path | None,
        revisions: Sequence[str] = (),
        check: Callable[[int, dict[Path, int]], None] | None = None,
    ) -> Path:
        """Finds the weights at `checkpoint`, a file or a folder. Without one, it downloads them."""
        if checkpoint is None:
            from ..checkpoint.hub import Downloader

            return Downloader(Revisions(revisions, self.repository), check).fetch(
                self.repository, self.files[0]
            )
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
        digest = fingerprint([path], target, **options)
        if skip_if_current and is_current(destination, digest):
            print(f"{destination} is up to date")
            return
        check_resources(destination, target.number_format, path.stat().st_size)
        with staged(destination) as root:
            graphs, sizes = self.load(TensorFile(path, only=self.prefixes), **options)
            copy_model_folder(self.model, root)
            write_licenses([path], [self.repository], root / self.model)
            announce(self.model, target)
            written = write_part([choose_float32_layers(graph, target) for graph in graphs], target, root)
            source = source_of(path, [path], [self.repository] if path.name == self.files[0] else [])
            OptionalManifest(
                self.model,
                digest,
                exporter_digest(),
                source,
                **written,
                sizes=sizes,
                workspace_mb=self.workspace_mb,
            ).save(root)
        print(f"Wrote {destination / self.model}")
