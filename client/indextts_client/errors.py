"""The exceptions of the client. Their messages are meant for users."""

import re


class IndexTTSError(Exception):
    """A call failed. `status` is the gRPC status of its kind."""

    status = "UNKNOWN"


class InvalidRequest(IndexTTSError, ValueError):
    """The request is wrong. The message starts with the input's name, and says what it may be."""

    status = "INVALID_ARGUMENT"

    @property
    def input_name(self) -> str:
        """The message's first word, since Triton's errors have no field that could carry the name."""
        return re.split(r"\W", str(self), maxsplit=1)[0]


class UnknownVoice(InvalidRequest):
    """No voice is registered under that name."""


class Unavailable(IndexTTSError):
    """No server answered, or each was full or stopping. A later try may work."""

    status = "UNAVAILABLE"


class Unreachable(Unavailable):
    """Nothing answered at the server's address."""


class TimedOut(IndexTTSError, TimeoutError):
    """The call took longer than its timeout."""

    status = "DEADLINE_EXCEEDED"


class ServerError(IndexTTSError):
    """The server failed, through no fault of the request."""

    status = "INTERNAL"
