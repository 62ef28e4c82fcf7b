"""Describes the work that the run hands to a part's process."""

from dataclasses import dataclass, replace
from pathlib import Path

from indextts_runtime.repository.parts import Repository
from indextts_runtime.settings import Settings

from .builds import Build


@dataclass(frozen=True)
class Assignment:
    """A build, with the folder, device and options under which a part checks it."""

    build: Build
    work: Path
    device: str
    runs: int
    timeout: float  # Seconds that a model may take to load or to answer.

    @property
    def root(self) -> Path:
        return self.build.repository(self.work)

    @property
    def settings(self) -> Settings:
        """Returns the settings that `serve` would have, without the user's own voices and glossary."""
        return replace(
            Settings.from_environment(),
            device=self.device,
            voices_dir=str(self.work / "voices"),
            default_voice="",
            glossary="",
        )

    def open(self) -> Repository:
        """Opens the export. Every part uses the same settings, so that TensorRT builds its plans once."""
        return Repository.open(self.root, self.settings)
