"""Lets the supervisor tell the models, which run in other processes, to admit no new requests."""

import os
from contextlib import suppress
from enum import Enum
from pathlib import Path

VARIABLE = "INDEXTTS_GATE"  # This environment variable names the gate's folder.
FAILURE = "FAILURE"


class ClosedReason(Enum):
    """Says why the server admits no requests. Each value is the message that a refused caller gets."""

    DRAINING = "the server is stopping"
    LOST_MODEL = "a model has stopped answering, so the server is starting again"
    BACKLOG = "the server's buffer for answers is full; try again shortly"


class AdmissionGate:
    """Says whether to refuse requests, through a folder that holds one empty file for each reason.

    Under a `tritonserver` that `serve` did not start there is no folder, and the gate is always open.
    """

    def __init__(self, folder: str = "") -> None:
        self.folder = folder or os.environ.get(VARIABLE, "")

    def is_closed(self, reason: ClosedReason) -> bool:
        return bool(self.folder) and Path(self.folder, reason.name).exists()

    def closed_reason(self) -> ClosedReason | None:
        """Returns the first reason for which the gate is closed, or None if it is open."""
        return next(filter(self.is_closed, ClosedReason), None)

    def report_failure(self) -> None:
        """Tells the supervisor of an unexpected error, so that it tries whether the server still works."""
        if self.folder:
            with suppress(OSError):
                Path(self.folder, FAILURE).touch()

    def take_failure(self) -> bool:
        """Says whether a failure has been reported since the last call."""
        with suppress(FileNotFoundError):
            Path(self.folder, FAILURE).unlink()
            return True
        return False

    def close(self, reason: ClosedReason) -> None:
        Path(self.folder, reason.name).touch()

    def open(self, reason: ClosedReason) -> None:
        Path(self.folder, reason.name).unlink(missing_ok=True)
