"""Defines the errors whose messages are written for users."""

import logging
import traceback

from indextts_protocol.errors import Failure, Reason


class SetupError(Exception):
    """The server cannot start, for a reason that whoever runs it can fix."""


class EngineError(SetupError):
    """An engine cannot be built, or computes the wrong thing. Another engine may well work."""


class RequestError(Exception):
    """A request failed. `status` is the gRPC status that the caller sees."""

    status = "INTERNAL"

    def failure(self) -> Failure:
        return Failure(self.status, str(self))


class InvalidInput(RequestError):
    """An input of the request is wrong. `problem` follows its name, and says what it may be."""

    status = "INVALID_ARGUMENT"

    def __init__(self, input_name: str, problem: str, reason: str = Reason.INVALID_VALUE) -> None:
        super().__init__(input_name, problem, reason)
        self.input_name, self.problem, self.reason = input_name, problem, reason

    def __str__(self) -> str:
        return f"{self.input_name} {self.problem}".lstrip()

    def failure(self) -> Failure:
        return Failure(self.status, str(self), self.reason, self.input_name)


class Unavailable(RequestError):
    """The server cannot take the request now, because it is full or stopping. A retry may succeed."""

    status = "UNAVAILABLE"


class AtCapacity(Unavailable):
    """A live stream would have to wait for its turn, and its caller would rather not."""

    def __str__(self) -> str:
        return "the server has all the listeners that it can carry; try again shortly"

    def failure(self) -> Failure:
        return Failure(self.status, str(self), Reason.AT_CAPACITY, "wait_for_turn")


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


def log_without_message(what_failed: str, error: BaseException) -> None:
    """Logs where an error was raised, and its type. Its message may quote a caller's text or audio."""
    logging.error(
        "%s:\n%s%s", what_failed, "".join(traceback.format_tb(error.__traceback__)), type(error).__name__
    )
