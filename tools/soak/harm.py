"""Kills, stops and resumes the processes of a running server."""

import itertools
import random
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import psutil

from testkit.servers import Server, wait_for

STALL_SECONDS = 10
MODELS = ["tts", "tts_stream", "voices", "text_frontend", "audio_features", "conditioning_encoders", "talker"]
MODELS += ["gpt_decoder", "s2mel", "bigvgan"]

Harm = tuple[str, Callable[[], None]]


def harms(server: Server) -> Iterator[Harm]:
    """Yields harms after which a process may have to start again."""
    choose = random.Random(0)
    targets = [*MODELS, "tritonserver", "gateway"]
    while True:
        order, kinds = choose.sample(targets, len(targets)), choose.sample(["kill", "pause", "freeze"], 3)
        for target, kind in zip(order, itertools.cycle(kinds)):
            if kind == "kill":
                yield f"kill {target}", partial(_kill, server, target)
            elif kind == "pause":
                yield f"stop {target} for 1.5 s", partial(_pause, server, target, 1.5)
            else:
                yield f"stop {target} for good", partial(_freeze, server, target)


def mild_harms(server: Server) -> Iterator[Harm]:
    """Yields pauses that every caller must ride out. They restart nothing, so memory can be compared."""
    pauses = {"gateway": 2.0, "serve": 2.0, "gpt_decoder": 0.2, "tritonserver": 0.2, "s2mel": 0.2}
    for target, seconds in itertools.cycle(pauses.items()):
        yield f"stop {target} for {seconds:g} s", partial(_pause, server, target, seconds)


def _find(server: Server, target: str) -> psutil.Process:
    match target:
        case "serve":
            return psutil.Process(server.process.pid)
        case "gateway":
            return server.gateway_process()
        case "tritonserver":
            return server.model_process("tts").parent()
    return server.model_process(target)


def _kill(server: Server, target: str) -> None:
    _find(server, target).kill()
    wait_for(lambda: server.probe("/ready") == 503)


def _freeze(server: Server, target: str) -> None:
    (process := _find(server, target)).suspend()
    wait_for(lambda: not process.is_running(), 6 * STALL_SECONDS)


def _pause(server: Server, target: str, seconds: float) -> None:
    (process := _find(server, target)).suspend()
    time.sleep(seconds)
    with suppress(psutil.NoSuchProcess):
        process.resume()
