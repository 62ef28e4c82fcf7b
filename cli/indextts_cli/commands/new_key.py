"""The `new-key` command, which makes a key for the gateway, and stores its hash under a name."""

import json
import secrets
from argparse import Namespace

from indextts_client.files import write_whole
from indextts_gateway.accounts.keys import BadKeys, digest_of, parse, read_file

from ..console import note
from ..errors import CommandError


def run(arguments: Namespace) -> None:
    file, name, secret = arguments.keys, arguments.name, f"itts-{secrets.token_urlsafe(32)}"
    fields = {"sha256": digest_of(secret.encode())}
    fields |= {each: vars(arguments)[each] for each in ("role", "owner", "max_concurrent")}
    table = [
        f"[{json.dumps(name)}]",
        *(f"{each} = {json.dumps(value)}" for each, value in fields.items() if value),
    ]
    try:
        before = read_file(file) if file.exists() else ""
        if any(key.name == name for key in parse(before, file).values()):
            raise CommandError(f"{file} has a key called {name}; remove its table, or choose another name")
        text = "\n".join([before.rstrip(), "", *table, ""]).lstrip("\n")
        parse(text, file)
    except BadKeys as error:
        raise CommandError(str(error)) from None
    if not file.exists():  # Open WebUI's tokens follow from the hashes, so only its user may read it.
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(0o600)
    write_whole(file, text.encode())
    print(secret)
    note(f"{file} has only its hash, so the key cannot be shown again")
