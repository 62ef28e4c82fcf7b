"""Runs the gateway beside `serve`, and starts it again if it dies or stops answering.

It needs a process of its own, because `serve` forks, which gRPC's threads do not survive.
"""

import http.client
import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Self
from urllib.parse import urlsplit

from ..errors import CommandError
from ..local_server import child_process, read_addresses

POLL_SECONDS = 0.1
PROBE_SECONDS = 2  # It is probed this often, and has this long to answer.
RETRY_SECONDS = 2
STOP_SECONDS = 10


class KeptGateway:
    """A context that has a gateway running for as long as it lasts. With `stall_seconds` 0, it may hang."""

    def __init__(
        self, options: Sequence[str], port: int, variables: Mapping[str, str], stall_seconds: int
    ) -> None:
        self._options, self._port, self._stall_seconds = options, port, stall_seconds
        self._environment = {**os.environ, **variables}
        self._running = ExitStack()
        self._stopping = threading.Event()
        self._keeper = threading.Thread(target=self._keep, name="gateway", daemon=True)
        self._answers = False

    def is_up(self) -> bool:
        return self._answers and self._process.poll() is None

    def __enter__(self) -> Self:
        self._start()
        self._keeper.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        self._keeper.join(STOP_SECONDS)
        assert self._process.stdin
        self._process.stdin.close()  # This tells it to stop.
        try:
            self._process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
        self._running.close()

    def _start(self) -> None:
        arguments = ["gateway", "--stop-with-stdin", f"--port={self._port}", *self._options]
        # In a session of its own, it outlasts a signal to the process group until the requests have drained.
        child = child_process(arguments, env=self._environment, stdin=subprocess.PIPE, start_new_session=True)
        with ExitStack() as running:
            self._process, pipe = running.enter_context(child)
            self._address = urlsplit(read_addresses(pipe, "gateway")["http"])
            self._running = running.pop_all()
        self._port = self._address.port or 0  # It keeps the free port that it took at first.
        self._answers = True

    def _keep(self) -> None:
        while fault := self._wait_for_fault():
            self._answers = False
            print(f"error: {fault}; starting it again", file=sys.stderr, flush=True)
            self._process.kill()
            self._running.close()
            try:
                self._start()
            except (CommandError, OSError):
                self._stopping.wait(RETRY_SECONDS)

    def _wait_for_fault(self) -> str | None:
        """Returns what went wrong, or None if `serve` stops first."""
        silent_seconds = 0
        while True:
            for _ in range(round(PROBE_SECONDS / POLL_SECONDS)):
                if self._stopping.wait(POLL_SECONDS):
                    return None
                if self._process.poll() is not None:
                    return f"the gateway ended with status {self._process.returncode}"
            silent_seconds = 0 if self._probe() else silent_seconds + 2 * PROBE_SECONDS
            # One slow answer is no reason to take the server out of service.
            self._answers = silent_seconds <= 2 * PROBE_SECONDS
            if 0 < self._stall_seconds < silent_seconds:
                return f"the gateway has not answered for {silent_seconds} s"

    def _probe(self) -> bool:
        """Probes the gateway. Only a timeout counts against it, as a full one refuses at once."""
        connection = http.client.HTTPConnection(self._address.netloc, timeout=PROBE_SECONDS)
        try:
            with closing(connection):
                connection.request("OPTIONS", "/health")  # This is refused with no call to Triton.
                connection.getresponse()
        except (OSError, http.client.HTTPException) as error:
            return not isinstance(error, TimeoutError)
        return True
