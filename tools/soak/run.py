"""Runs the soak's rounds, and checks its outcome."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import psutil

from testkit.load import Call, assert_same
from testkit.memory_cap import held_bytes
from testkit.servers import Server, wait_for

from .callers import Callers
from .harm import STALL_SECONDS, Harm, harms, mild_harms
from .outcomes import Failed

OPTIONS = ["--threads=1", "--gateway", "--gateway-port=0", f"--stall-seconds={STALL_SECONDS}"]
GROWTH = 1.05  # Memory may grow by this factor over the second half.
# Processes are killed in this share of the rounds. The rest of the first half warms up the last ones.
HARMED_SHARE = 0.35
REPEATED_SEEDS = range(8)  # These requests are sent first and last, and must give the same speech.


class Outcome(NamedTuple):
    """The calls by how they ended, and the server's memory in MB after each round of the second half."""

    calls: Counter[str]
    memory: list[float]


def soak(server: Server, requests: int, rounds: int, clients: int, clips: int) -> Outcome:
    """Raises on a hang, a wrong answer, a lost voice, or a failure in a round where nothing may fail."""
    began, callers = time.monotonic(), Callers(server, clips)
    first_answers = {seed: Call.draw(seed, clips).make(server) for seed in REPEATED_SEEDS}
    severe, mild = harms(server), mild_harms(server)
    outcome = Outcome(Counter(), [])
    for number in range(rounds):
        may_fail, before = number < HARMED_SHARE * rounds, _processes(server)
        seeds = range(number * requests // rounds, (number + 1) * requests // rounds)
        harm, calls = _run_round(server, callers, seeds, clients, severe if may_fail else mild, may_fail)
        assert may_fail or _processes(server) == before, "a process was started again"
        assert not (lost := callers.lost_voices()), f"voices were lost: {lost}"
        outcome.calls.update(calls)
        memory = held_bytes(_processes(server)) / 1e6
        if 2 * (number + 1) >= rounds:
            outcome.memory.append(memory)
        took = f"{seeds.stop:6} after {time.monotonic() - began:4.0f} s"
        print(f"{took}: {memory:4.0f} MB, {calls['failed']:3} failed ({harm})", flush=True)
    for seed, speech in first_answers.items():
        assert_same(Call.draw(seed, clips).make(server), speech)
    return outcome


def _run_round(
    server: Server, callers: Callers, seeds: range, clients: int, harms: Iterator[Harm], may_fail: bool
) -> tuple[str, Counter[str]]:
    def call(seed: int) -> str:
        try:
            return callers.call(seed)
        except Failed:
            if not may_fail:
                raise
            _wait_until_ready(server)  # Otherwise the rest of the round would fail at once, and test nothing.
            return "failed"

    description, harm = next(harms)
    pool = ThreadPoolExecutor(clients)
    try:
        calls = [pool.submit(call, seed) for seed in seeds]
        calls[len(calls) // 4].result()
        harm()
        ways = Counter(each.result() for each in calls)
    finally:
        pool.shutdown(cancel_futures=True)
    _wait_until_ready(server)
    wait_for(server.is_idle)  # No request, job or cache slot may be left.
    return description, ways


def _wait_until_ready(server: Server) -> None:
    time.sleep(0.3)  # The supervisor needs a moment to notice a fault.
    for _ in range(600):
        if server.probe("/ready") == 200:
            return
        time.sleep(0.2)
    raise AssertionError("the server did not come back")


def _processes(server: Server) -> list[psutil.Process]:
    root = psutil.Process(server.process.pid)
    return [root, *sorted(root.children(recursive=True), key=lambda process: process.pid)]
