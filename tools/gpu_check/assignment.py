"""All that a part's process is told."""

from dataclasses import dataclass, replace
from pathlib import Path

from indextts_runtime.repository.parts import Repository
from indextts_runtime.settings import Settings

from .builds import Build


@dataclass(frozen=True)
class Assignment:
    build: Build
    work: Path
    device: str
    runs: int
    patience: float  # Seconds that a model may take to load or to answer.

    @property
    def root(self) -> Path:
        return self.build.repository(self.work)

    @property
    def settings(self) -> Settings:
        """Those that `serve` would have, but away from the user's own voices and glossary."""
        return replace(
            Settings.from_environment(),
            device=self.device,
            voices_dir=str(self.work / "voices"),
            default_voice="",
            glossary="",
        )

    def open(self) -> Repository:
        """Every part uses the same settings, so that TensorRT builds its plans once."""
        return Repository.open(self.root, self.settings)
