"""The form in which an error travels from a model to its caller.

Triton passes on nothing of an error but its message, and its streams lose even the status. So the message
carries the rest: `INVALID_ARGUMENT: seed must be between 0 and 9 [reason=invalid_value input=seed]`.
"""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

STATUSES = ("INVALID_ARGUMENT", "UNAVAILABLE", "CANCELLED", "DEADLINE_EXCEEDED", "INTERNAL")
# An ensemble puts its own words in front of a step's message.
STATUS = re.compile(rf"\b({'|'.join(STATUSES)}): ")
DATA = re.compile(r" \[reason=(\w+) input=(\w*)\]\Z")

# Triton's own errors have no data, so these are its words. Triton 2.51 and the image's 26.03 both use them.
TRITON_STOPPING = re.compile(r"Server not ready\Z")
TRITON_LACKS_MODEL = re.compile(r"(?:Model (?='\w+' is not ready)|Request for unknown model: )'(\w+)'")
TRITON_GAVE_UP = re.compile(r"Stub process .*is not healthy|Failed to obtain the health mutex")


class Reason(StrEnum):
    """Why an input was refused. A later release may add more."""

    INVALID_VALUE = "invalid_value"
    VOICE_NOT_FOUND = "voice_not_found"
    VOICE_EXISTS = "voice_exists"
    NOTHING_TO_RESTORE = "nothing_to_restore"
    NOT_ALLOWED = "not_allowed"  # The voice is shared, and another owner's.
    NOTHING_TO_SPEAK = "nothing_to_speak"
    MODEL_NOT_EXPORTED = "model_not_exported"  # The input needs the aligner or the emotion model.
    AT_CAPACITY = "at_capacity"  # Its status is UNAVAILABLE.
    FORGOTTEN = "forgotten"  # This is only between the server's own models.


@dataclass(frozen=True)
class Failure:
    """An error of one of our models. Only a refused input has a `reason` and an `input_name`."""

    status: str
    message: str
    reason: str = ""
    input_name: str = ""

    def encode(self) -> str:
        data = f" [reason={self.reason} input={self.input_name}]" if self.reason else ""
        return f"{self.status}: {self.message}{data}"

    @classmethod
    def decode(cls, text: str) -> Self | None:
        """Returns None for an error that is not from one of our models."""
        if not (status := STATUS.search(text)):
            return None
        message = text[status.end() :]
        if data := DATA.search(message):
            return cls(status[1], message[: data.start()], data[1], data[2])
        return cls(status[1], message)
