"""`make soak`: thousands of mixed requests to a tiny model, and then nothing may be stuck or have leaked."""

import argparse
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import psutil

from tests.support import exports
from tests.support.load import Call, assert_same
from tests.support.servers import Server, wait_for

GROWTH = 1.05
MEBIBYTE = 1 << 20


def memory(server: Server) -> tuple[float, float]:
    """Resident, without what is shared; and the shared memory files."""
    processes = psutil.Process(server.process.pid).children(recursive=True)
    resident = sum(info.rss - info.shared for info in (process.memory_info() for process in processes))
    shared = sum(file.stat().st_size for file in Path("/dev/shm").glob(f"indextts_{server.process.pid}_*"))
    return resident / MEBIBYTE, shared / MEBIBYTE


def soak(
    server: Server, warm_up: int, requests: int, clients: int, voices: int
) -> tuple[tuple[float, float], ...]:
    """Returns the memory after the warm-up and at the end. Raises on a hang or an unexpected outcome."""
    processes, levels, began = set(psutil.Process(server.process.pid).children(True)), [], time.monotonic()
    first = {seed: Call.draw(seed, voices).make(server) for seed in range(8)}
    marks = [0, *range(warm_up, warm_up + requests, 1000), warm_up + requests]
    for start, end in pairwise(marks):
        calls = [Call.draw(seed, voices) for seed in range(start, end)]
        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(lambda call: bool(call.make(server)), calls))
        wait_for(server.is_idle)  # No request, job or cache slot is left.
        levels.append(memory(server))
        fates = ", ".join(f"{count} {fate}" for fate, count in sorted(Counter(c.fate for c in calls).items()))
        used = "{:.0f} MiB resident, {:.1f} shared".format(*levels[-1])
        print(f"{end:6} after {time.monotonic() - began:4.0f} s: {used} ({fates})", flush=True)
    for seed, speech in first.items():
        assert_same(Call.draw(seed, voices).make(server), speech)
    assert not server.metric("indextts_requests_total", status="INTERNAL")
    assert set(psutil.Process(server.process.pid).children(True)) == processes, "the server was restarted"
    return levels[0], levels[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"warm-up": 500, "requests": 5000, "clients": 16, "voices": 200}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    exports.export_all("onnxruntime", "float32", "exact", "tiny-2.5")
    root = exports.location("tiny-2.5", "onnxruntime", "float32")
    # The voices outnumber the cache, so it evicts throughout.
    with (
        tempfile.TemporaryDirectory() as empty,
        Server(root, "--threads=1", "--voice-cache-mb=8", f"--voices-dir={empty}") as server,
    ):
        before, after = soak(server, **vars(arguments))
    growth = [end / start for start, end in zip(before, after, strict=True)]
    print(f"Since the warm-up: resident memory {growth[0] - 1:+.1%}, shared memory {growth[1] - 1:+.1%}")
    sys.exit("Memory has grown by more than 5%" if max(growth) > GROWTH else 0)


if __name__ == "__main__":
    main()
