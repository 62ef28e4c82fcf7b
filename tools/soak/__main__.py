"""The command of `make soak`."""

import argparse
import sys
import tempfile
from statistics import linear_regression

from testkit import exports
from testkit.servers import Server

from .run import GROWTH, OPTIONS, soak

LEAST_SAMPLES = 5


def main() -> None:
    parser = argparse.ArgumentParser(description="Checks that nothing hangs, leaks or is lost under faults.")
    add = parser.add_argument
    add("--requests", type=int, default=20_000, help="(default: %(default)s)")
    add("--rounds", type=int, default=40, help="each round harms one process (default: %(default)s)")
    add("--clients", type=int, default=16, help="requests that are sent at once (default: %(default)s)")
    add("--voices", type=int, default=200, help="different clips that they use (default: %(default)s)")
    options = parser.parse_args()
    exports.export_all("onnxruntime", "float32", "exact", "tiny-2.5")
    root = exports.with_aligner(exports.location("tiny-2.5", "onnxruntime", "float32"))
    # The voices outnumber the cache, so it evicts throughout.
    with (
        tempfile.TemporaryDirectory() as empty,
        Server(root, *OPTIONS, "--voice-cache-mb=8", f"--voices-dir={empty}") as server,
    ):
        calls, memory = soak(server, options.requests, options.rounds, options.clients, options.voices)
    print("Calls:", ", ".join(f"{count} {way}" for way, count in calls.most_common()))
    if len(memory) < LEAST_SAMPLES:
        print("There were too few rounds to judge memory, which grows for a while after each restart")
        return
    # One sample is off by several percent, so the growth is that of a line through them all.
    slope, first = linear_regression(range(len(memory)), memory)
    last = first + slope * (len(memory) - 1)
    print(f"Over the second half, memory went from {first:.0f} to {last:.0f} MB")
    if last > GROWTH * first:
        sys.exit(f"Memory has grown by more than {GROWTH - 1:.0%}")


if __name__ == "__main__":
    main()
