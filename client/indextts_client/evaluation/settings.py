"""The columns of a report: a server, whether to stream, and controls."""

import json
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..commands.arguments import as_mistake
from ..controls import CONTROLS
from ..errors import CommandError
from ..inputs import speech_inputs

USUAL = [["whole"], ["streamed", "stream=true"]]
RECORDED = "recorded"  # The column of the list's own recordings.


@dataclass(frozen=True)
class Setting:
    name: str
    server: Namespace  # Its `url` and `repository`.
    stream: bool
    controls: dict[str, Any]


def read_settings(arguments: Namespace) -> list[Setting]:
    settings = [_setting(arguments, *words) for words in arguments.setting or USUAL]
    names = [RECORDED, *(setting.name for setting in settings)]
    if len(set(names)) < len(names):
        raise CommandError(f"each --setting needs a name of its own, other than '{RECORDED}'")
    return settings


def _setting(arguments: Namespace, name: str, *pairs: str) -> Setting:
    if "=" in name or not all("=" in pair for pair in pairs):
        raise CommandError(
            f"--setting takes a name and then KEY=VALUE pairs, not: {' '.join([name, *pairs])}"
        )
    given = dict(pair.split("=", 1) for pair in pairs)
    if given.keys() & {"voice", "ref_audio"}:
        raise CommandError(f"--setting {name}: the voices come from the list or from --voice")
    url, repository = given.pop("url", None), given.pop("repository", None)
    if url and repository:
        raise CommandError(f"--setting {name}: give url or repository, not both")
    server = (
        Namespace(url=url, repository=repository and Path(repository)) if url or repository else arguments
    )
    values = {key: _value(key, text) for key, text in given.items()}
    if not isinstance(stream := values.pop("stream", False), bool):
        raise CommandError(f"--setting {name}: stream must be true or false")
    controls = {"seed": arguments.seed, "lang": arguments.lang} | values
    with as_mistake():
        speech_inputs("", controls)
    return Setting(name, server, stream, controls)


def _value(key: str, text: str) -> Any:
    if key in CONTROLS and CONTROLS[key].datatype == "BYTES":
        return text
    try:
        return json.loads(text)
    except ValueError:
        return text  # The client says what the control should have been.
