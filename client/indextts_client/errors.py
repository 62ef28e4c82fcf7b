"""The exceptions of the client. Their messages are meant for users."""

from indextts_protocol.errors import Reason


class IndexTTSError(Exception):
    """A call failed. `status` is the gRPC status of its kind, and `reason` names the cause for programs."""

    status = "UNKNOWN"
    reason = "unknown"


class InvalidRequest(IndexTTSError, ValueError):
    """The request is wrong. If one input is at fault, it is `input_name`, and the message starts with it."""

    status = "INVALID_ARGUMENT"

    def __init__(self, message: str, input_name: str = "", reason: str = Reason.INVALID_VALUE) -> None:
        super().__init__(message)
        self.input_name, self.reason = input_name, reason


class UnknownVoice(InvalidRequest):
    """No voice is registered under that name."""


class VoiceExists(InvalidRequest):
    """The name is taken, and the caller asked not to replace its voice."""


class Unavailable(IndexTTSError):
    """No server answered, or each was full or stopping. A later try may work."""

    status = "UNAVAILABLE"
    reason = "unavailable"


class Unreachable(Unavailable):
    """Nothing answered at the server's address."""


class AtCapacity(Unavailable):
    """Each server has all the listeners that it can carry, and the stream was not to wait for a turn."""

    reason = Reason.AT_CAPACITY


class TimedOut(IndexTTSError, TimeoutError):
    """The call took longer than its timeout."""

    status = "DEADLINE_EXCEEDED"
    reason = "timeout"


class ServerError(IndexTTSError):
    """The server failed, through no fault of the request."""

    status = "INTERNAL"
    reason = "server_error"


class OutdatedServer(IndexTTSError):
    """The server is of an earlier release than this client."""

    status = "FAILED_PRECONDITION"
    reason = "outdated_server"
