"""Runs `indextts-triton serve` with its gateway on a simulated card, and reads what its processes use."""

import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from bench.standard import voice
from testkit.paths import CHECKOUT
from testkit.servers import Server, command_after

from .repository import write_repository
from .setup import Setup
from .timeline import Timeline

# There are no graphs to check at the first start.
SERVE = command_after(
    "from tools.simulate.models import use_simulated_card; use_simulated_card('')\n"
    "from indextts_runtime.server import supervisor; supervisor.preflight = lambda root, settings: settings"
)


@dataclass(frozen=True)
class SimulatedServer:
    """A running server, and the card under it."""

    server: Server
    card: Timeline

    def cpu_seconds(self) -> Counter[str]:
        """Returns each process's time on a processor so far, by its model's or its program's name."""
        supervisor, seconds = psutil.Process(self.server.process.pid), Counter[str]()
        for process in [supervisor, *supervisor.children(recursive=True)]:
            with suppress(psutil.Error):
                seconds[_name_of(process)] += sum(process.cpu_times()[:2])  # type: ignore[assignment]
        seconds.subtract(self.card.waiting_cpu_seconds())
        return seconds


@contextmanager
def simulated_server(
    setup: Setup, preset: str, *options: str, log: int | None = subprocess.DEVNULL
) -> Iterator[SimulatedServer]:
    with tempfile.TemporaryDirectory() as folder:
        root, timeline = Path(folder, "repository"), Path(folder, "card")
        write_repository(root, preset)
        setup = replace(setup, timeline=str(timeline))
        environment = os.environ | setup.environment() | {"PYTHONPATH": str(CHECKOUT)}
        usual = [
            f"--default-voice={voice()}",
            f"--voices-dir={folder}/voices",
            "--gateway",
            "--gateway-port=0",
        ]
        with Server(root, *usual, *options, command=SERVE, env=environment, stderr=log) as server:
            yield SimulatedServer(server, Timeline(timeline, setup.has_mps))


def _name_of(process: psutil.Process) -> str:
    words = process.cmdline()
    if words[1].endswith("model.py"):
        return Path(words[1]).parents[1].name
    return next((name for name in ("gateway", "serve") if name in words), process.name())
