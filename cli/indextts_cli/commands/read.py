"""The `read` command, which prints what would be spoken, a segment to a line."""

import os
from argparse import Namespace
from typing import Any

from indextts_client import Client
from indextts_client.errors import Unreachable

from ..console import warn
from ..errors import CommandError, as_mistake
from .arguments import controls_of, split_urls, text_of, tls_of
from .handover import read_here


def run(arguments: Namespace) -> None:
    text, controls = text_of(arguments), controls_of(arguments)
    if arguments.repository and arguments.url:
        raise CommandError("give --url or --repository, not both")
    try:
        if arguments.repository:
            lines, warnings = read_here(text, controls, arguments.repository)
        else:
            lines, warnings = _ask(arguments, text, controls)
    except Unreachable:
        if arguments.url or os.environ.get("INDEXTTS_URL"):
            raise
        lines, warnings = read_here(text, controls, None)
    for line in lines:
        print(line)
    for warning in warnings:
        warn(warning)


def _ask(arguments: Namespace, text: str, controls: dict[str, Any]) -> tuple[list[str], list[str]]:
    with Client(split_urls(arguments.url), retries=0, tls=tls_of(arguments)) as client, as_mistake():
        reading = client.read(text, **controls)
    return [segment.spoken for segment in reading.segments], reading.warnings
