"""The options and helpers that several commands share."""

import argparse
import os
from pathlib import Path

DEFAULT = "(default: %(default)s)"


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def add_connection(parser: argparse.ArgumentParser, repeatable: bool = False, can_serve: bool = True) -> None:
    group = parser.add_argument_group("server")
    place = group.add_mutually_exclusive_group().add_argument
    place(
        "--url",
        action="append" if repeatable else "store",
        metavar="HOST:PORT",
        help="Triton's gRPC address, or grpcs://, http:// or https:// and one; commas divide several "
        "(default: $INDEXTTS_URL, or 127.0.0.1:8001)",
    )
    if can_serve:
        place("--repository", type=Path, help="start a server on this repository, and stop it afterwards")
    group.add_argument("--tls-ca", type=Path, metavar="PEM", help="use TLS, and trust this authority")
    group.add_argument("--tls-certificate", type=Path, metavar="PEM", help="for a server that asks for one")
    group.add_argument("--tls-key", type=Path, metavar="PEM", help="the private key of that certificate")


def add_label(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        "--provider",
        default=os.environ.get("INDEXTTS_PROVIDER", ""),
        metavar="NAME",
        help="who makes the speech, for its AIGC tag (default: $INDEXTTS_PROVIDER, or indextts-triton)",
    )
    group.add_argument(
        "--label",
        default=os.environ.get("INDEXTTS_LABEL", ""),
        metavar="LIST",
        help="tone adds an audible label, wav-streams tags those too, and off leaves the speech unmarked; "
        "commas divide several (default: $INDEXTTS_LABEL, or only the tag)",
    )


def add_defaults(group: argparse._ActionsContainer, given: list[str], note: str = "") -> None:
    group.add_argument(
        "--default",
        action="append",
        default=given,
        metavar="NAME=VALUE",
        help="for the gateway's requests that do not say: language, speed, instructions, emo_vector, "
        f"emo_voice, emo_alpha, first_chunk_ms or stream; may be repeated{note}",
    )
