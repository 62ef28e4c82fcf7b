"""The options of `voices`."""

import argparse
from pathlib import Path

from .common import add_connection, add_defaults


def add_voices(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    listing = actions.add_parser("list", help="show every voice")
    register = actions.add_parser("register", help="add a voice, or replace the one of that name and keep it")
    edit = actions.add_parser("edit", help="change a voice's description, consent or defaults")
    restore = actions.add_parser("restore", help="bring back the voice that this one replaced")
    download = actions.add_parser("download", help="save a voice's clip")
    delete = actions.add_parser("delete", help="erase a voice, and all that it replaced")
    for action in (register, edit, restore, download, delete):
        action.add_argument("name", metavar="NAME")
    register.add_argument("audio", type=Path, metavar="CLIP", help="1 to 15 s of speech")
    register.add_argument("--no-replace", action="store_true", help="fail if the name is taken")
    for action in (register, edit):
        action.add_argument("--description", metavar="TEXT")
        action.add_argument("--consent", metavar="TEXT", help="who agreed to this voice's use")
    add_defaults(register, [])
    add_defaults(edit, [], "; NAME= removes one")
    download.add_argument("-o", "--output", type=Path, required=True, help="a file that is not there yet")
    for action in (listing, register, edit, restore, download, delete):
        action.add_argument(
            "--owner", default="", metavar="NAME", help="act on this owner's private voices too"
        )
        add_connection(action, can_serve=False)
