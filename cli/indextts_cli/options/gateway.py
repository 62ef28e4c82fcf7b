"""The options of the gateway, alone or beside `serve`."""

import argparse
import os
import shlex
from pathlib import Path

from .common import DEFAULT, add_connection, add_defaults, add_label, positive


def add_gateway(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help=DEFAULT)
    parser.add_argument("--port", type=int, default=8080, help="0 takes a free one " + DEFAULT)
    parser.add_argument(
        "--answer-buffer-mb",
        type=positive,
        default=2048,
        metavar="N",
        help="bound of the long answers in temporary files " + DEFAULT,
    )
    parser.add_argument(
        "--model",
        action="append",
        default=[],
        metavar="NAME=URL",
        help="in place of --url, a model and its servers; may be repeated, and the first is the default",
    )
    # These two are for `serve --gateway`; see commands/kept_gateway.py.
    parser.add_argument("--stop-with-stdin", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--notify-fd", type=int, help=argparse.SUPPRESS)
    add_guards(parser)
    add_connection(parser, repeatable=True, can_serve=False)


def add_guards(group: argparse._ActionsContainer) -> None:
    group.add_argument(
        "--api-key",
        action="append",
        metavar="KEY",
        help="a key for callers; may be repeated (default: $INDEXTTS_API_KEY, which other users cannot see)",
    )
    group.add_argument(
        "--keys",
        type=Path,
        default=os.environ.get("INDEXTTS_KEYS") or None,
        metavar="FILE",
        help="named keys, as new-key writes them; a change needs no restart (default: $INDEXTTS_KEYS)",
    )
    group.add_argument(
        "--allow-host",
        action="append",
        default=os.environ.get("INDEXTTS_ALLOW_HOSTS", "").replace(",", " ").split(),
        metavar="NAME",
        help="a public name by which it is reached (default: $INDEXTTS_ALLOW_HOSTS)",
    )
    group.add_argument(
        "--allow-origin",
        action="append",
        default=os.environ.get("INDEXTTS_ALLOW_ORIGINS", "").replace(",", " ").split(),
        metavar="URL",
        help="a site whose pages may call it, such as https://app.example (default: $INDEXTTS_ALLOW_ORIGINS)",
    )
    try:
        defaults = shlex.split(os.environ.get("INDEXTTS_DEFAULTS", ""))
    except ValueError as error:
        raise SystemExit(f"error: INDEXTTS_DEFAULTS must be quoted as in a shell: {error}") from None
    add_defaults(group, defaults, " (default: $INDEXTTS_DEFAULTS)")
    group.add_argument("--max-body-mb", type=positive, default=40, metavar="N", help=DEFAULT)
    add_label(group)


def add_new_key(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", metavar="NAME", help="the key's name in the log and the metrics")
    add("--keys", type=Path, required=True, metavar="FILE", help="the file to add it to")
    add("--role", choices=["speak", "voices", "admin"], default="speak", help=DEFAULT)
    add(
        "--owner",
        metavar="NAME",
        help="keys with the same one have the same private voices (default: its name)",
    )
    add("--max-concurrent", type=positive, metavar="N", help="most texts spoken at once (default: no limit)")
