"""Errors whose messages are meant for users."""


class SetupError(Exception):
    """The server cannot start, for a reason that whoever runs it can fix."""


class RequestError(Exception):
    """A request failed. `status` is the gRPC status that the caller sees."""

    status = "INTERNAL"


class InvalidInput(RequestError):
    """The message names the input and says what it may be."""

    status = "INVALID_ARGUMENT"


class Unavailable(RequestError):
    status = "UNAVAILABLE"


class Cancelled(RequestError):
    status = "CANCELLED"


class TimedOut(RequestError):
    status = "DEADLINE_EXCEEDED"
