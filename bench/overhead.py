"""What Triton, BLS and Python add to the engines' own time, for the standard request on the tiny model."""

import argparse
import statistics
import sys
from contextlib import closing

from indextts_export.target import Target

from .compare import SPEECH_SECONDS
from .contenders import Served, exported, without_triton
from .standard import CODES, Order, synthetic_checkpoint, voice


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30)
    runs = parser.parse_args().runs

    root, order = exported(synthetic_checkpoint("tiny-2.5"), Target()), Order(voice())
    with closing(Served("Triton", root)) as served, closing(without_triton("the engines", root)) as bare:
        pairs = [(served.time(order), bare.time(order)) for _ in range(1 + runs)][1:]
    if min(outcome.audio_seconds for pair in pairs for outcome in pair) < SPEECH_SECONDS:
        sys.exit("error: the talker stopped early")

    rows = {
        "through Triton, ms": [1000 * a.seconds for a, _ in pairs],
        "in one process, ms": [1000 * b.seconds for _, b in pairs],
        "in the engines, ms": [1000 * b.stages["engines"] for _, b in pairs],
        "added for each code, ms": [1000 * (a.seconds - b.stages["engines"]) / CODES for a, b in pairs],
        **{
            f"Triton adds to {stage}, ms": [1000 * (a.stages[stage] - b.stages[stage]) for a, b in pairs]
            for stage in ("talker", "s2mel", "vocoder")
        },
    }
    print(f"Median and quartiles of {runs}")
    for name, values in rows.items():
        low, middle, high = statistics.quantiles(values)
        print(f"{name:30}{middle:9.2f}  ({low:.2f} to {high:.2f})")


if __name__ == "__main__":
    main()
