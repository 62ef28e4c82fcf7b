"""The options of `loadtest`."""

import argparse
import math
from pathlib import Path

from .common import DEFAULT, add_connection
from .controls import add_controls, add_stream_controls

TEXT = "The morning train left the station on time, and nobody on board was surprised."


def above_zero(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be a number above 0, not {text!r}")
    return float(text)


def add_loadtest(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "A rate is held if every listener is served, none runs dry, and first audio is within its limit."
    )
    add = parser.add_argument
    add(
        "text",
        nargs="?",
        default=TEXT,
        metavar="TEXT",
        help="what each listener asks for (default: 5 s of speech)",
    )
    add(
        "--rate",
        type=above_zero,
        nargs="+",
        metavar="N",
        help="arrivals a second (default: search for the most)",
    )
    add("--seconds", type=above_zero, default=20, help=f"listeners arrive for so long at each rate {DEFAULT}")
    add(
        "--limit-ms",
        type=above_zero,
        default=1000,
        metavar="MS",
        help=f"for the 95th percentile of first audio {DEFAULT}",
    )
    add(
        "--buffer-ms",
        type=above_zero,
        default=50,
        metavar="MS",
        help=f"a player waits so long before it starts {DEFAULT}",
    )
    add(
        "--patience",
        type=above_zero,
        default=30,
        metavar="SECONDS",
        help=f"a listener then gives up waiting {DEFAULT}",
    )
    add("-o", "--output", type=Path, default=Path("loadtest.svg"), help=f"the plot {DEFAULT}")
    add("--json", type=Path, metavar="FILE", help="also write the table's figures")
    add(
        "--gateway", metavar="URL", help="test this gateway, such as http://127.0.0.1:8080, in place of --url"
    )
    add("--api-key", nargs=1, metavar="KEY", help="the gateway's (default: $INDEXTTS_API_KEY)")
    controls = parser.add_argument_group("controls")
    add_controls(controls)
    add_stream_controls(controls)
    add_connection(parser)
