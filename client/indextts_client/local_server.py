"""Runs `serve` for as long as one command needs it."""

import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import CommandError


@contextmanager
def local_server(repository: Path) -> Iterator[str]:
    """Yields the server's gRPC address. It takes free ports, so it can run beside another."""
    command = [sys.executable, "-m", "indextts_client", "serve", f"--repository={repository}"]
    command += ["--http-port=0", "--grpc-port=0", "--metrics-port=0"]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that being stopped stops the server too.
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        try:
            for line in process.stdout:
                if ready := re.match(r"Ready\. gRPC (\S+),", line):
                    yield ready[1]
                    return
                print(line, end="", file=sys.stderr)
            raise CommandError("the server did not start")
        finally:
            process.send_signal(signal.SIGINT)  # SIGTERM would wait for an abandoned request.
            process.communicate()
