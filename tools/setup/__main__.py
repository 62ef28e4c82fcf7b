"""The two commands that the Makefile calls: `install` and `target`."""

import argparse
import sys
from pathlib import Path

from .environment import install
from .steps import SetupFailed
from .target import export_options, find_card


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m tools.setup", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    installing = commands.add_parser("install", help="install extras, unless they are current")
    installing.add_argument("--venv", type=Path, required=True)
    installing.add_argument("--python", default="", help="(default: one that Triton can use)")
    installing.add_argument("--compiles", action="store_true", help="check for what the GPU's kernels need")
    installing.add_argument("engines", choices=["server", "gpu"])
    installing.add_argument("extras", nargs="*")
    choosing = commands.add_parser("target", help="print the options of export that suit this machine")
    for option in ("device", "engine", "precision", "preset", "extra"):
        choosing.add_argument(f"--{option}", default="")
    options = vars(parser.parse_args())

    if options.pop("command") == "target":
        flags, explanation = export_options(find_card(), **options)
        print(*flags)
        if explanation:
            print(explanation, file=sys.stderr)
        return
    try:
        install(**options)
    except SetupFailed as failure:
        sys.exit(f"error: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
