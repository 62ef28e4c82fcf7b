"""Reads the options of the `tritonserver` that runs this model, which its Python backend does not offer."""

import argparse
import os
from functools import cache
from pathlib import Path

TRACE_URL = "opentelemetry,url="


@cache
def triton_options() -> argparse.Namespace:
    """Reads the options of Triton, whose child a model's process is. The defaults are Triton's."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--model-control-mode", type=str.lower, default="none")
    parser.add_argument("--load-model", action="append", default=[])
    parser.add_argument("--trace-config", action="append", default=[])
    words = os.fsdecode(Path(f"/proc/{os.getppid()}/cmdline").read_bytes()).split("\0")
    return parser.parse_known_args(words[1:])[0]


def triton_trace_url() -> str:
    """Returns where Triton sends its own OpenTelemetry spans, or "" if it was not told."""
    urls = [each for each in triton_options().trace_config if each.startswith(TRACE_URL)]
    return urls[-1].removeprefix(TRACE_URL) if urls else ""
