"""Lets the supervisor tell the models, which run in other processes, to admit no new requests.

The same folder carries their few other signals to each other.
"""

import os
import re
from contextlib import suppress
from enum import Enum
from pathlib import Path

VARIABLE = "INDEXTTS_GATE"  # This environment variable names the gate's folder.
FAILURE = "FAILURE"
ENTRY_MODELS = ("tts", "tts_stream")
CALLER = "indextts-caller"  # The HTTP relay names each request's caller in this parameter.


class ClosedReason(Enum):
    """Says why the server admits no requests. Each value is the message that a refused caller gets."""

    DRAINING = "the server is stopping"
    LOST_MODEL = "a model has stopped answering, so the server is starting again"
    BACKLOG = "the server's buffer for answers is full; try again shortly"
    FULL = "the queue is full; try again shortly"  # Each model gives this reason for itself.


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

    def note_queue(self, model: str, is_full: bool) -> None:
        """Says whether an entry model's queue is full. That closes no gate, but the server is not ready."""
        if self.folder:
            with suppress(OSError):
                path = Path(self.folder, f"full-{model}")
                path.touch() if is_full else path.unlink()

    def has_full_queue(self) -> bool:
        return bool(self.folder) and any(
            Path(self.folder, f"full-{model}").exists() for model in ENTRY_MODELS
        )

    def note_left(self, caller: str) -> None:
        """Tells the models that an HTTP caller has hung up, which Triton does not."""
        with suppress(OSError):
            Path(self.folder, f"left-{caller}").touch()

    def has_left(self, caller: object) -> bool:
        is_ours = self.folder and isinstance(caller, str) and re.fullmatch("[0-9a-f]{32}", caller)
        return bool(is_ours) and Path(self.folder, f"left-{caller}").exists()

    def forget(self, caller: str) -> None:
        Path(self.folder, f"left-{caller}").unlink(missing_ok=True)
