"""The failures of a command, and their exit statuses."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

from indextts_client import IndexTTSError, InvalidRequest, Unavailable, UnknownVoice


class Exit(IntEnum):
    """The exit statuses of a command that fails. The first four are those of upstream's batch command."""

    BAD_INPUT = 1
    MISSING = 2
    UNAVAILABLE = 3
    FAILED = 4
    OVERRUN = 5


class CommandError(Exception):
    """A failure that the user can act on. Its message is shown without a traceback."""

    def __init__(self, message: str, exit_status: Exit = Exit.BAD_INPUT) -> None:
        super().__init__(message)
        self.exit_status = exit_status


@contextmanager
def as_mistake() -> Iterator[None]:
    """Reports what the library refuses, before any server is asked, as a mistake in the command."""
    try:
        yield
    except InvalidRequest as error:
        raise CommandError(str(error)) from error


@contextmanager
def with_exit_status(prefix: str = "") -> Iterator[None]:
    """Gives a failed call or write the exit status that `batch` and `dub` promise for its kind."""
    try:
        yield
    except UnknownVoice as error:
        raise CommandError(f"{prefix}{error}", Exit.MISSING) from error
    except InvalidRequest as error:
        raise CommandError(f"{prefix}{error}", Exit.BAD_INPUT) from error
    except Unavailable as error:
        raise CommandError(f"{prefix}{error}", Exit.UNAVAILABLE) from error
    except (IndexTTSError, OSError) as error:
        raise CommandError(f"{prefix}{error}", Exit.FAILED) from error
