"""Defines the errors whose messages are written for users."""

NOTHING_TO_SPEAK = "text has nothing to speak; it must hold a letter or a digit"


class SetupError(Exception):
    """The server cannot start, for a reason that whoever runs it can fix."""


class EngineError(SetupError):
    """An engine cannot be built, or computes the wrong thing. Another engine may well work."""


class RequestError(Exception):
    """A request failed. `status` is the gRPC status that the caller sees."""

    status = "INTERNAL"


class InvalidInput(RequestError):
    """An input of the request is wrong. The message names the input and says what it may be."""

    status = "INVALID_ARGUMENT"


class Unavailable(RequestError):
    """The server cannot take the request now, because it is full or stopping. A retry may succeed."""

    status = "UNAVAILABLE"


class Cancelled(RequestError):
    """The caller cancelled the request."""

    status = "CANCELLED"


class TimedOut(RequestError):
    """The request ran past its time limit."""

    status = "DEADLINE_EXCEEDED"


def first_line(error: BaseException) -> str:
    """Names a library's error in one line. Compilers and drivers add pages of advice."""
    summary, _, _ = str(error).strip().partition("\n")
    return f"{type(error).__name__}: {summary}"
