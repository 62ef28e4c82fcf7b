"""Reads the --setting options, each of which is a column of the report."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from indextts_client.controls import CONTROLS
from indextts_client.inputs import speech_inputs

from ..errors import CommandError, Exit, as_mistake

DEFAULT_SETTINGS = [["whole"], ["streamed", "stream=true"]]
BASE, FINE_TUNE = "base", "fine-tune"
RECORDED = "recorded"  # This column holds the clips that the list gives to compare with.


@dataclass(frozen=True)
class Setting:
    """One way to speak the list: on which server, whether streamed, and with which controls."""

    name: str
    url: str | None
    repository: Path | None
    stream: bool
    controls: dict[str, Any]


def read_settings(
    options: list[list[str]] | None, defaults: Setting, base: str | None = None
) -> list[Setting]:
    """Reads the settings to compare. Each is a name and KEY=VALUE pairs, which override `defaults`."""
    usual = [[FINE_TUNE]] if base else DEFAULT_SETTINGS
    settings = [_setting(defaults, *words) for words in options or usual]
    if base:
        is_folder = Path(base).is_dir()
        if not is_folder and ":" not in base:
            raise CommandError(f"--base {base} is neither a repository's folder nor HOST:PORT", Exit.MISSING)
        url, repository = (None, Path(base)) if is_folder else (base, None)
        settings.append(replace(settings[0], name=BASE, url=url, repository=repository))
    names = [RECORDED, *(setting.name for setting in settings)]
    if len(set(names)) < len(names):
        raise CommandError(f"each --setting needs a name of its own, other than '{RECORDED}'")
    return settings


def _setting(defaults: Setting, name: str, *pairs: str) -> Setting:
    if "=" in name or not all("=" in pair for pair in pairs):
        raise CommandError(
            f"--setting takes a name and then KEY=VALUE pairs, not: {' '.join([name, *pairs])}"
        )
    given = dict(pair.split("=", 1) for pair in pairs)
    if given.keys() & {"voice", "ref_audio"}:
        raise CommandError(f"--setting {name}: the voices come from the list or from --voice")
    url = given.pop("url", None)
    folder = given.pop("repository", None)
    repository = Path(folder) if folder else None
    if url and repository:
        raise CommandError(f"--setting {name}: give url or repository, not both")
    if not url and not repository:
        url, repository = defaults.url, defaults.repository
    values = {key: _value(key, text) for key, text in given.items()}
    stream = values.pop("stream", defaults.stream)
    if not isinstance(stream, bool):
        raise CommandError(f"--setting {name}: stream must be true or false")
    controls = defaults.controls | values
    with as_mistake():
        speech_inputs("", controls)
    return Setting(name, url, repository, stream, controls)


def _value(key: str, text: str) -> Any:
    if key in CONTROLS and CONTROLS[key].datatype == "BYTES":
        return text
    try:
        return json.loads(text)
    except ValueError:
        return text  # The client says what the control should have been.
