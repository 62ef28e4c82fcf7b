"""Runs `serve` or `gateway` as a child process, for as long as another command needs it.

The child is given a pipe as `--notify-fd`. Once it takes requests, it writes its addresses there as JSON.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import CommandError

COMMAND = [sys.executable, "-m", "indextts_client"]
STANDARD_ERROR = 2


@contextmanager
def local_server(repository: Path) -> Iterator[str]:
    """Yields the server's gRPC address. It takes free ports, so it can run beside another."""
    arguments = ["serve", f"--repository={repository}", "--http-port=0", "--grpc-port=0", "--metrics-port=0"]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Stopping this process must stop the server.
    # This command's standard output may carry audio, so the server's messages go to standard error.
    with _child(arguments, stdout=STANDARD_ERROR) as (process, pipe):
        try:
            yield _read_addresses(pipe, "server")["grpc"]
        finally:
            process.send_signal(signal.SIGINT)  # SIGTERM would wait for an abandoned request.
            process.wait()


@contextmanager
def local_gateway(options: Sequence[str], variables: Mapping[str, str]) -> Iterator[None]:
    """The gateway needs a process of its own, because `serve` forks, which gRPC's threads do not survive."""
    arguments = ["gateway", "--stop-with-stdin", *options]
    environment = {**os.environ, **variables}
    # In a session of its own, it outlasts a signal to the process group until the requests have drained.
    with _child(arguments, env=environment, stdin=subprocess.PIPE, start_new_session=True) as (_, pipe):
        _read_addresses(pipe, "gateway")
        yield


def report_ready(pipe: int, addresses: Mapping[str, str]) -> None:
    """Tells the parent, from the child, where it listens."""
    os.write(pipe, json.dumps(addresses).encode() + b"\n")


@contextmanager
def _child(arguments: list[str], **options: Any) -> Iterator[tuple[subprocess.Popen[bytes], int]]:
    ours, theirs = os.pipe()
    try:
        try:
            command = [*COMMAND, *arguments, f"--notify-fd={theirs}"]
            process = subprocess.Popen(command, pass_fds=[theirs], **options)
        finally:
            os.close(theirs)  # Only the child holds this end now, so its exit ends the pipe.
        with process:
            yield process, ours
    finally:
        os.close(ours)  # It stays open until now because a server reports again after a restart.


def _read_addresses(pipe: int, child: str) -> dict[str, str]:
    with os.fdopen(pipe, "rb", closefd=False) as file:
        line = file.readline()
    if not line:
        raise CommandError(f"the {child} did not start")
    return json.loads(line)
