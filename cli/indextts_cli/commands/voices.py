"""The `voices` command, which lists, registers and deletes a server's named voices."""

from argparse import Namespace

from indextts_client import Client

from ..console import printable
from ..files.user_paths import require_clip
from .arguments import defaults_of, split_urls, tls_of


def run(arguments: Namespace) -> None:
    with Client(split_urls(arguments.url), tls=tls_of(arguments)) as client:
        if arguments.action == "delete":
            client.delete_voice(arguments.name)
            return
        if arguments.action == "register":
            clip, defaults = require_clip(arguments.audio), defaults_of(arguments).given()
            voices = [client.register_voice(arguments.name, clip, arguments.description, defaults=defaults)]
        else:
            voices = client.voices()
    for voice in voices:
        cells = [voice.name, f"{voice.seconds:.1f} s", voice.registered, " ".join(voice.description.split())]
        print(*map(printable, cells), sep="\t")
