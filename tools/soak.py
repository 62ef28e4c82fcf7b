"""Sends thousands of mixed requests to a tiny model, and checks that nothing hangs or leaks."""

import argparse
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support import exports
from tests.support.load import Call, assert_same
from tests.support.servers import Server, wait_for

GROWTH = 1.05  # Memory may grow by this factor after the warm-up.
MEBIBYTE = 1 << 20
REQUESTS_PER_ROUND = 1000
REPEATED_SEEDS = range(8)  # These requests are sent first and last, and must give the same speech.


class Memory(NamedTuple):
    """The server's memory in MiB: what its processes hold privately, and its shared memory files."""

    resident: float
    shared: float


def processes_of(server: Server) -> set[psutil.Process]:
    return set(psutil.Process(server.process.pid).children(recursive=True))


def measure_memory(server: Server) -> Memory:
    usages = [process.memory_info() for process in processes_of(server)]
    resident = sum(usage.rss - usage.shared for usage in usages)
    shared = sum(file.stat().st_size for file in Path("/dev/shm").glob(f"indextts_{server.process.pid}_*"))
    return Memory(resident / MEBIBYTE, shared / MEBIBYTE)


def send_round(server: Server, calls: list[Call], clients: int) -> None:
    def send(call: Call) -> None:
        call.make(server)  # The speech is dropped at once, because a round makes a lot of it.

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(send, calls))
    wait_for(server.is_idle)  # No request, job or cache slot may be left.


def soak(server: Server, warm_up: int, requests: int, clients: int, voices: int) -> tuple[Memory, Memory]:
    """Returns the memory after the warm-up and at the end. Raises on a hang or an unexpected outcome."""
    began = time.monotonic()
    processes = processes_of(server)
    first_answers = {seed: Call.draw(seed, voices).make(server) for seed in REPEATED_SEEDS}
    total = warm_up + requests
    levels = []
    for start, end in pairwise([0, *range(warm_up, total, REQUESTS_PER_ROUND), total]):
        calls = [Call.draw(seed, voices) for seed in range(start, end)]
        send_round(server, calls, clients)
        memory = measure_memory(server)
        levels.append(memory)
        fates = ", ".join(f"{count} {fate}" for fate, count in sorted(Counter(c.fate for c in calls).items()))
        used = f"{memory.resident:.0f} MiB resident, {memory.shared:.1f} shared"
        print(f"{end:6} after {time.monotonic() - began:4.0f} s: {used} ({fates})", flush=True)
    for seed, speech in first_answers.items():
        assert_same(Call.draw(seed, voices).make(server), speech)
    assert not server.metric("indextts_requests_total", status="INTERNAL")
    assert processes_of(server) == processes, "the server was restarted"
    return levels[0], levels[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--warm-up", type=int, default=500, help="requests before memory is first measured (default: 500)")
    add("--requests", type=int, default=5000, help="requests after the warm-up (default: 5000)")
    add("--clients", type=int, default=16, help="requests that are sent at once (default: 16)")
    add("--voices", type=int, default=200, help="different clips that they use (default: 200)")
    arguments = parser.parse_args()
    exports.export_all("onnxruntime", "float32", "exact", "tiny-2.5")
    root = exports.location("tiny-2.5", "onnxruntime", "float32")
    # The voices outnumber the cache, so it evicts throughout.
    with (
        tempfile.TemporaryDirectory() as empty,
        Server(root, "--threads=1", "--voice-cache-mb=8", f"--voices-dir={empty}") as server,
    ):
        before, after = soak(server, **vars(arguments))
    resident, shared = after.resident / before.resident, after.shared / before.shared
    print(f"Since the warm-up: resident memory {resident - 1:+.1%}, shared memory {shared - 1:+.1%}")
    if max(resident, shared) > GROWTH:
        sys.exit(f"Memory has grown by more than {GROWTH - 1:.0%}")


if __name__ == "__main__":
    main()
