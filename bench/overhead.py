"""Times what Triton, BLS and Python add to the engines, for the standard request on the tiny model."""

import argparse
import re
import statistics
import sys
import time
from contextlib import closing
from http.client import HTTPConnection

from indextts_export.graphs.target import Target
from indextts_runtime.metrics import ENGINE, ENGINE_REPORT_SECONDS

from .compare.__main__ import SPEECH_SECONDS
from .compare.contenders import Served
from .exports import exported, synthetic_checkpoint
from .standard import CODES, Workload, voice


def engine_seconds(served: Served) -> float:
    """Returns the server's total time in its engines, once every model has reported it."""
    time.sleep(1.5 * ENGINE_REPORT_SECONDS)
    with closing(HTTPConnection(re.findall(r"metrics (\S+),", served.ready)[0])) as connection:
        connection.request("GET", "/metrics")
        page = connection.getresponse().read().decode()
    return sum(map(float, re.findall(rf"^{ENGINE.name}\S* (\S+)$", page, re.MULTILINE)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=9)
    runs = parser.parse_args().runs

    root = exported(synthetic_checkpoint("tiny-2.5"), Target())
    workload = Workload(voice())
    times = []
    with closing(Served("Triton", root)) as served:
        served.time(workload)
        before = engine_seconds(served)
        for _ in range(runs):
            outcome = served.time(workload)
            after = engine_seconds(served)
            if outcome.audio_seconds < SPEECH_SECONDS:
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
