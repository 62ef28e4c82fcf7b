"""Runs `serve` or `gateway` as a child process, for as long as another command needs it.

The child is given a pipe as `--notify-fd`. Once it takes requests, it writes its addresses there as JSON.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import CommandError

COMMAND = [sys.executable, "-m", "indextts_cli"]
STANDARD_ERROR = 2


@contextmanager
def local_server(repository: Path) -> Iterator[str]:
    """Yields the server's gRPC address. It takes free ports, so it can run beside another."""
    arguments = ["serve", f"--repository={repository}", "--http-port=0", "--grpc-port=0", "--metrics-port=0"]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Stopping this process must stop the server.
    # This command's standard output may carry audio, so the server's messages go to standard error.
    with child_process(arguments, stdout=STANDARD_ERROR) as (process, pipe):
        try:
            yield read_addresses(pipe, "server")["grpc"]
        finally:
            process.send_signal(signal.SIGINT)  # SIGTERM would wait for an abandoned request.
            process.wait()


def report_ready(pipe: int, addresses: Mapping[str, str]) -> None:
    """Tells the parent, from the child, where it listens."""
    os.write(pipe, json.dumps(addresses).encode() + b"\n")


@contextmanager
def child_process(arguments: list[str], **options: Any) -> Iterator[tuple[subprocess.Popen[bytes], int]]:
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


def read_addresses(pipe: int, child: str) -> dict[str, str]:
    with os.fdopen(pipe, "rb", closefd=False) as file:
        line = file.readline()
    if not line:
        raise CommandError(f"the {child} did not start")
    return json.loads(line)
