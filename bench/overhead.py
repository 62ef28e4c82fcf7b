"""Times what Triton, BLS and Python add to the engines, for the standard request on the tiny model."""

import argparse
import statistics
import sys
from contextlib import closing

from indextts_export.graphs.target import Target
from indextts_runtime.metrics import ENGINE

from .compare.contenders import TritonServer
from .compare.speech import cache_voice
from .exports import exported, synthetic_checkpoint
from .metrics import settled_totals
from .standard import CODES, LEAST_SPEECH_SECONDS, Workload, voice


def engine_seconds(server: TritonServer) -> float:
    """Returns the server's total time in its engines."""
    return sum(value for (name, *_), value in settled_totals(server.metrics).items() if name == ENGINE.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=9)
    runs = parser.parse_args().runs

    root = exported(synthetic_checkpoint("tiny-2.5"), Target())
    workload = Workload(voice())
    times = []
    with closing(TritonServer("Triton", root)) as server:
        cache_voice(server, workload)
        before = engine_seconds(server)
        for _ in range(runs):
            outcome = server.time(workload)
            after = engine_seconds(server)
            if outcome.audio_seconds < LEAST_SPEECH_SECONDS:
                sys.exit("error: the talker stopped early")
            in_engines = after - before
            times.append((outcome.seconds, in_engines, (outcome.seconds - in_engines) / CODES))
            before = after

    print(f"Milliseconds, as the median and range of {runs}")
    for column, name in enumerate(["whole", "in the engines", "added for each code"]):
        values = [1000 * row[column] for row in times]
        print(f"{name:20}{statistics.median(values):9.2f}  ({min(values):.2f} to {max(values):.2f})")


if __name__ == "__main__":
    main()
