"""Measures the real server on a simulated card, or with --serve leaves it running for other clients."""

import argparse
import asyncio
import signal
from contextlib import suppress
from pathlib import Path

from . import measures
from .server import simulated_server
from .setup import CARDS, Setup, scales_of

# Each measure is taken in this preset, unless --preset names one.
MEASURES = {
    "lone": "exact",
    "host": "exact",
    "scene": "exact",
    "throughput": "exact",
    "overload": "exact",
    "arrivals": "fastest",
}


def main() -> None:
    parser = argparse.ArgumentParser("make simulate OPTIONS=...", description=__doc__)
    add = parser.add_argument
    add("--card", choices=CARDS, default="h100")
    add("--mps", action=argparse.BooleanOptionalAction, default=True)
    add("--report", type=Path, help="take the times that `make gpu-check` measured, from its report")
    add("--preset", choices=["exact", "fast", "fastest"])
    add("--measure", nargs="+", choices=MEASURES, default=list(MEASURES))
    add("--seconds", type=float, default=20, help="the length of each measure under load")
    add("--serve", action="store_true", help="serve until Ctrl-C, and measure nothing")
    arguments = parser.parse_args()
    try:
        scales = scales_of(arguments.report, CARDS[arguments.card]) if arguments.report else {}
    except (OSError, ValueError) as error:
        parser.error(str(error))
    setup = Setup(arguments.card, arguments.mps, scales=scales)

    if arguments.serve:
        with (
            simulated_server(setup, arguments.preset or "exact", log=None) as simulated,
            suppress(KeyboardInterrupt),
        ):
            server = simulated.server
            print(
                f"On a {setup.title}, which speaks only noise: gRPC {server.grpc}, gateway {server.gateway}",
                flush=True,
            )
            signal.pause()
        return
    presets = {name: arguments.preset or MEASURES[name] for name in arguments.measure}
    for preset in dict.fromkeys(presets.values()):
        print(
            f"The standard request in {preset}, on a {setup.title}. Only the host's time is real.", flush=True
        )
        with simulated_server(setup, preset) as simulated:
            for name in (name for name in presets if presets[name] == preset):
                for title, figure in asyncio.run(
                    getattr(measures, name)(simulated, arguments.seconds)
                ).items():
                    print(f"  simulated  {title}: {figure}", flush=True)


if __name__ == "__main__":
    main()
