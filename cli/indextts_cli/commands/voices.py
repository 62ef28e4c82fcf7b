"""The `voices` command, which lists, changes and downloads a server's named voices."""

import shlex
from argparse import Namespace
from pathlib import Path

from indextts_client import Client, Voice
from indextts_client.files import write_whole

from ..console import note, printable
from ..errors import CommandError
from ..files.user_paths import require_clip, require_writable
from .arguments import defaults_of, split_urls, tls_of


def run(arguments: Namespace) -> None:
    with Client(split_urls(arguments.url), tls=tls_of(arguments)) as connected:
        client = connected.with_parameters(owner=arguments.owner, administers=True)
        match arguments.action:
            case "list":
                for voice in client.voices():
                    _show(voice)
            case "register":
                _register(client, arguments)
            case "edit":
                _edit(client, arguments)
            case "restore":
                _show(client.restore_voice(arguments.name))
                note("the voice that it displaced is kept too; each restore goes on to the next version")
            case "download":
                _download(client, arguments.name, arguments.output)
            case "delete":
                client.delete_voice(arguments.name)


def _register(client: Client, arguments: Namespace) -> None:
    given = arguments.description or "", _notes(arguments), defaults_of(arguments).given()
    clip = require_clip(arguments.audio)
    voice = client.register_voice(arguments.name, clip, *given, replace=not arguments.no_replace)
    _show(voice)
    if voice.replaced:
        undo = f"voices restore {shlex.quote(voice.name)}"
        note(f"this replaced the voice {voice.replaced!r}; `{undo}` brings that back")


def _edit(client: Client, arguments: Namespace) -> None:
    if arguments.description is None and arguments.consent is None and not arguments.default:
        raise CommandError("give --description, --consent or --default")
    defaults = defaults_of(arguments).model_dump(exclude_unset=True)
    _show(client.edit_voice(arguments.name, arguments.description, _notes(arguments), defaults))


def _notes(arguments: Namespace) -> dict[str, str]:
    if arguments.consent is not None and not arguments.consent.strip():
        raise CommandError("--consent must say who agreed to this voice's use")
    return {"consent": arguments.consent} if arguments.consent else {}


def _download(client: Client, name: str, output: Path) -> None:
    require_writable(output)
    clip = client.voice_clip(name)
    if output.is_file() and output.read_bytes() != clip:  # It may be the only copy of another recording.
        raise CommandError(f"{output} exists, and holds something else; choose another --output")
    write_whole(output, clip)


def _show(voice: Voice) -> None:
    cells = [voice.name, f"{voice.seconds:.1f} s", voice.registered, " ".join(voice.description.split())]
    if voice.owner:
        cells.append(f"{'private to' if voice.is_private else 'shared by'} {voice.owner}")
    print(*map(printable, cells), sep="\t")
