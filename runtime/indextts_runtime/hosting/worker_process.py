"""Runs a function in a forked process, where it can be stopped at any point and holds no lock of ours."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from types import FrameType

from ..errors import RequestError, log_without_message
from ..tensors import Tensors

POLL_SECONDS = 0.05
# Python handles no signal inside a library's native code. So much later, the kernel ends the process.
GRACE_SECONDS = 10

Work = Callable[[Tensors], Tensors]
# A fork in the middle of another would inherit that worker's end of its pipe, and hide its death.
_forking = threading.Lock()


class Interrupted(BaseException):
    """The work has used up its time, or lost its caller. No `except Exception` in it can swallow this."""


class WorkerProcess:
    """Does one piece of work at a time. It shares with this process all that was loaded before the fork."""

    def __init__(self, work: Work) -> None:
        self._work = work
        self._start()

    def run(self, inputs: Tensors, seconds: float, is_abandoned: Callable[[], bool]) -> Tensors | None:
        """Returns the outputs, or None if the work took `seconds` of a processor or was abandoned."""
        if not self._process.is_alive():
            self._start()
        try:
            self._connection.send((inputs, seconds))
            while not self._connection.poll(POLL_SECONDS):
                if is_abandoned() and self._process.pid:
                    os.kill(self._process.pid, signal.SIGPROF)
            outcome: Tensors | Exception | None = self._connection.recv()
        except (EOFError, OSError):
            self._process.join()
            raise ChildProcessError(f"a worker ended with status {self._process.exitcode}") from None
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def close(self) -> None:
        self._process.kill()

    def _start(self) -> None:
        context = multiprocessing.get_context("fork")
        with _forking:
            self._connection, own_end = context.Pipe()
            self._process = context.Process(target=self._serve, args=(own_end,), daemon=True)
            self._process.start()
            own_end.close()
        self._connection.recv()  # It has its signal handler now.

    def _serve(self, connection: Connection) -> None:
        """This is the forked process. It ends when its parent does, which closes the pipe."""
        self._connection.close()
        self._is_working = False
        signal.signal(signal.SIGPROF, self._interrupt)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        connection.send(None)
        try:
            while True:
                connection.send(self._outcome(*connection.recv()))
        finally:
            os._exit(0)

    def _outcome(self, inputs: Tensors, seconds: float) -> Tensors | Exception | None:
        try:
            try:
                self._is_working = True
                signal.setitimer(signal.ITIMER_VIRTUAL, seconds + GRACE_SECONDS)
                signal.setitimer(signal.ITIMER_PROF, seconds)
                return self._work(inputs)
            finally:
                self._is_working = False
        except Interrupted:
            return None
        except RequestError as error:
            return error
        except Exception as error:
            log_without_message("a worker failed", error)  # Its traceback cannot cross the pipe.
            return ChildProcessError("a worker failed")
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        if self._is_working:
            self._is_working = False
            raise Interrupted
