"""The voices command."""

import sys
from argparse import Namespace

from .connection import call_voices
from .speak import read_audio


def voices(arguments: Namespace) -> None:
    names = ("action", "name", "description")
    values = {name: value for name in names if (value := getattr(arguments, name, None)) is not None}
    if arguments.action == "register":
        values["audio"] = read_audio(arguments.audio)
    details = call_voices(arguments.url, values)
    for warning in details["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
    for voice in details["voices"]:
        description = " ".join(voice["description"].split())
        print(voice["name"], f"{voice['seconds']:.1f} s", voice["registered"], description, sep="\t")
