"""Plans what is checked. A build is one checkpoint, exported for one engine and precision."""

import hashlib
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from testkit.conformance.kit import FULL, TINY

PRECISIONS = ["float16", "bfloat16", "float32"]  # They are checked in this order.
TINY_COMPANIONS = ["depformer_tiny", "depformer_tiny_8step"]
COMPANIONS = ["flow_encoder", *TINY_COMPANIONS, "depformer_full"]
SYNTHETIC = [*TINY, *FULL, *COMPANIONS]
ON_THE_HUB = {"official-2.5": "2.5", "official-2.0": "2.0"}
ALIGNER = "aligner"  # It is the trained Whisper, from the hub.
NAMES = [*SYNTHETIC, *ON_THE_HUB, ALIGNER]
# The default is what a GPU serves, which gives a first verdict soonest. `--all` takes the longer lists.
DEFAULT_CHECKPOINTS = ["full-2.5"]
ALL_CHECKPOINTS = ["full-2.5", "tiny-2.0", "flow_encoder", "depformer_tiny"]
DEFAULT_PRECISIONS, ALL_PRECISIONS = ["float16"], ["float16", "float32"]


@dataclass(frozen=True)
class Build:
    """One checkpoint, exported for one engine and precision."""

    checkpoint: str  # One of NAMES, or else the path of a model directory.
    engine: str
    precision: str

    @property
    def name(self) -> str:
        checkpoint = self.checkpoint
        if checkpoint not in NAMES:  # Two model directories often have one name.
            checkpoint = f"{Path(checkpoint).name}-{hashlib.sha256(checkpoint.encode()).hexdigest()[:4]}"
        return f"{checkpoint}-{self.engine}-{self.precision}"

    @property
    def has_recordings(self) -> bool:
        return self.checkpoint in SYNTHETIC

    @property
    def is_full_size(self) -> bool:
        return self.checkpoint not in [*TINY, *COMPANIONS, ALIGNER]

    @property
    def is_tiny(self) -> bool:
        return self.checkpoint in [*TINY, *TINY_COMPANIONS]

    def parts(self, timed: bool) -> list[str]:
        """Lists the kinds of part that check this build, in order."""
        kinds = ["export", "start"]
        if self.checkpoint not in [*COMPANIONS, ALIGNER]:
            kinds.append("stages")
        kinds.append("serving")
        if timed and self.is_full_size:
            kinds.append("timing")
        return kinds

    def repository(self, work: Path) -> Path:
        return work / self.name


def weights_folder(checkpoint: str, work: Path) -> Path:
    """Returns the folder to which a synthetic checkpoint is written."""
    return work / "checkpoints" / checkpoint


def plan_builds(checkpoints: list[str], engines: list[str], precisions: list[str]) -> list[Build]:
    """Lists the builds. The full size in float16 comes first, because that is what a GPU serves."""
    builds = dict.fromkeys(Build(*choice) for choice in product(checkpoints, engines, precisions))
    return sorted(builds, key=lambda build: (PRECISIONS.index(build.precision), not build.is_full_size))
