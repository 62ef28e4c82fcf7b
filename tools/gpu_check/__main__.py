"""Reads the options of `make gpu-check`, and runs the parts that they choose."""

import argparse
import re
import signal
import sys
import tempfile
import traceback
from contextlib import nullcontext
from pathlib import Path

from indextts_runtime.engines.selection import ENGINES, installed_engines
from testkit.paths import CHECKOUT
from tools import gpu_check

from .builds import (
    ALL_CHECKPOINTS,
    ALL_PRECISIONS,
    DEFAULT_CHECKPOINTS,
    DEFAULT_PRECISIONS,
    NAMES,
    PRECISIONS,
    Build,
    plan_builds,
)
from .report import Report
from .run import NoDevice, Run, spare_exports


def checkpoint_argument(text: str) -> str:
    if text in NAMES:
        return text
    folder = Path(text).expanduser()
    if not folder.is_dir():
        raise argparse.ArgumentTypeError(f"{text} is neither a model directory nor one of {', '.join(NAMES)}")
    return str(folder.resolve())


def device_argument(text: str) -> str:
    if not re.fullmatch(r"cpu|cuda(:\d+)?", text):
        raise argparse.ArgumentTypeError(f"must be cpu, cuda or cuda:N, not {text}")
    return text


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("gpu-check", description=gpu_check.__doc__.splitlines()[0])
    add = parser.add_argument
    add("--engine", nargs="+", choices=ENGINES["cuda"], help="(default: all that are installed)")
    add("--precision", nargs="+", choices=PRECISIONS, help=f"(default: {DEFAULT_PRECISIONS[0]})")
    add(
        "--checkpoint",
        nargs="+",
        type=checkpoint_argument,
        help=f"a model directory, or any of {', '.join(NAMES)} (default: {' '.join(DEFAULT_CHECKPOINTS)})",
    )
    add(
        "--all",
        action="store_true",
        help="also float32, IndexTTS-2 and the companions, unless those are named",
    )
    add("--device", type=device_argument, default="cuda", help="cuda, cuda:N, or cpu to try the check itself")
    add("--runs", type=int, default=3, help="how often each stage is timed; 0 skips the timing")
    add("--list-parts", action="store_true", help="print the parts that these options give, and stop")
    add("--part", nargs="+", help="run only these: numbers from --list-parts, or kinds such as serving")
    add("--work", type=Path, help="a folder that keeps the exports between runs (default: a temporary one)")
    add(
        "--report",
        type=Path,
        default=CHECKOUT / "build" / "gpu-check.txt",
        help="the report file, to which --part appends (default: build/gpu-check.txt)",
    )
    add(
        "--exports-ahead",
        type=int,
        default=spare_exports(),
        help="later exports that run beside the checks (default: by cores and memory, here %(default)s)",
    )
    add(
        "--timeout",
        type=float,
        default=600,
        help="seconds after which a model that does not answer counts as hung (default: %(default)s)",
    )
    return parser


def choose_parts(
    parser: argparse.ArgumentParser, options: argparse.Namespace
) -> dict[int, tuple[Build, str]]:
    """Returns the build and kind of each part to run, by its number in `--list-parts`."""
    engines = options.engine or installed_engines(options.device.partition(":")[0])
    checkpoints = options.checkpoint or (ALL_CHECKPOINTS if options.all else DEFAULT_CHECKPOINTS)
    precisions = options.precision or (ALL_PRECISIONS if options.all else DEFAULT_PRECISIONS)
    builds = plan_builds(checkpoints, engines, precisions)
    if not builds:
        parser.error("no engine is installed")
    every_part = [(build, kind) for build in builds for kind in build.parts(timed=options.runs > 0)]
    parts = dict(enumerate(every_part, 1))
    if not options.part:
        return parts
    wanted = set(options.part)
    known = {str(number) for number in parts} | {kind for _, kind in every_part}
    if unknown := wanted - known:
        parser.error(f"there is no part {' or '.join(sorted(unknown))}; see --list-parts")
    return {
        number: (build, kind)
        for number, (build, kind) in parts.items()
        if str(number) in wanted or kind in wanted
    }


def main() -> int | str:
    """Returns the exit status, or an error message."""
    parser = make_parser()
    options = parser.parse_args()
    parts = choose_parts(parser, options)
    if options.list_parts:
        for number, (build, kind) in parts.items():
            print(f"{number:3}  {build.name:40} {kind}")
        return 0

    for ending in (signal.SIGTERM, signal.SIGHUP):  # They end it as Ctrl-C does, with no process left behind.
        if signal.getsignal(ending) == signal.SIG_DFL:
            signal.signal(ending, signal.default_int_handler)
    report = Report(options.report, append=bool(options.part))
    folder = nullcontext(options.work) if options.work else tempfile.TemporaryDirectory(prefix="gpu-check-")
    try:
        report.describe_machine()
        with folder as work:
            passed = Run(options, Path(work).resolve(), report).check(list(parts.values()))
        return 0 if passed else 1
    except NoDevice as error:
        return str(error)
    except KeyboardInterrupt:
        report.write("FAILED the check was interrupted")
        return 128 + signal.SIGINT
    except Exception:
        report.write(f"FAILED the check itself broke:\n{traceback.format_exc()}")
        return 1
    finally:
        report.write(f"The report is in {report.path}")


if __name__ == "__main__":
    sys.exit(main())
