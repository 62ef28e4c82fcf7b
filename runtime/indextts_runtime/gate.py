"""How the supervisor tells the models' processes to take no new work: a file for each reason."""

import os
from enum import Enum
from pathlib import Path

VARIABLE = "INDEXTTS_GATE"


class ClosedReason(Enum):
    DRAINING = "the server is stopping"
    BACKLOG = "the server's buffer for answers is full; try again shortly"


class AdmissionGate:
    """With no folder, as under a `tritonserver` that `serve` did not start, it is always open."""

    def __init__(self, folder: str = "") -> None:
        self.folder = folder or os.environ.get(VARIABLE, "")

    def is_closed(self, reason: ClosedReason) -> bool:
        return bool(self.folder) and Path(self.folder, reason.name).exists()

    def closure(self) -> ClosedReason | None:
        return next(filter(self.is_closed, ClosedReason), None)

    def close(self, reason: ClosedReason) -> None:
        Path(self.folder, reason.name).touch()

    def open(self, reason: ClosedReason) -> None:
        Path(self.folder, reason.name).unlink(missing_ok=True)
