"""The options of the `evaluate` command."""

import argparse
from pathlib import Path

from ..evaluation import DEFAULT_SENTENCES
from .common import DEFAULT, add_connection, positive


def add_evaluate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--list",
        type=Path,
        default=DEFAULT_SENTENCES,
        metavar="FILE",
        help="in Seed-TTS's format, such as ID|TEXT or ID|TEXT|CLIP (default: a short one of our own)",
    )
    add("--text-encoding", metavar="NAME", help="the list's encoding (default: detect it)")
    add("--limit", type=positive, metavar="N", help="take only the first lines")
    add(
        "--voice",
        type=Path,
        action="append",
        default=[],
        metavar="CLIP",
        help="for lines that name none; several take turns (default: the server's, with no similarity)",
    )
    add(
        "--setting",
        nargs="+",
        action="append",
        metavar=("NAME", "KEY=VALUE"),
        help="a column of the report; may be repeated. A key is url, repository, stream or a control, as in "
        "`--setting quick stream=true diffusion_steps=8` (default: whole and streamed)",
    )
    add(
        "--base",
        metavar="REPOSITORY_OR_URL",
        help="the model that a fine-tune was made from, which gets a column beside the first setting's",
    )
    add("--seed", type=int, default=0, metavar="N", help=f"the seed of every request {DEFAULT}")
    add(
        "--lang",
        metavar="CODE",
        help="for the server and for Whisper (default: by each line's script, or by the fine-tune)",
    )
    add(
        "--whisper",
        default="openai/whisper-small",
        metavar="MODEL",
        help=f"on the hub, or a folder {DEFAULT}",
    )
    add(
        "--speaker-model",
        default="microsoft/wavlm-base-plus-sv",
        metavar="MODEL",
        help=f"an x-vector model on the hub or in a folder, resemblyzer, or none {DEFAULT}",
    )
    add("-o", "--output", type=Path, default=Path("report.html"), help=DEFAULT)
    add("--json", type=Path, metavar="FILE", help="also write every figure and transcript")
    add("--show", type=positive, default=50, metavar="N", help=f"the worst lines get players {DEFAULT}")
    add_connection(parser)
