"""Gives each speaker of a script, a batch file or subtitles a voice."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from indextts_protocol.voices import folded_name

from ..console import warn
from ..errors import CommandError
from .directions import row_controls


def speaker_key(name: str) -> str:
    return folded_name(" ".join(name.split()))


def read_option(option: str) -> tuple[str, str]:
    """Returns the two parts of `--speaker NAME=VOICE`. With no VOICE, the speaker has the command's own."""
    name, equals, voice = (part.strip() for part in option.replace("＝", "=").partition("="))
    if not name or not equals:
        raise CommandError(f"--speaker must be NAME=VOICE, not {option!r}")
    return name, voice


class Cast:
    """Holds the options `--speaker NAME=VOICE`."""

    def __init__(self, options: Iterable[str]) -> None:
        self._voices: dict[str, tuple[str, str]] = {}
        for name, voice in map(read_option, options):
            if self._voices.setdefault(speaker_key(name), (name, voice))[1] != voice:
                raise CommandError(f"--speaker gives {name} two voices")

    def __contains__(self, name: str) -> bool:
        return speaker_key(name) in self._voices

    def controls(self, name: str, defaults: dict[str, Any]) -> dict[str, Any]:
        """Returns the controls with the speaker's voice. One who is not cast has the voice of their name."""
        if name not in self:
            return {key: value for key, value in defaults.items() if key != "ref_audio"} | {"voice": name}
        _, voice = self._voices[speaker_key(name)]
        return row_controls({"voice": voice}, defaults, Path()) if voice else defaults

    def all_controls(self) -> list[dict[str, Any]]:
        return [self.controls(name, {}) for name, _ in self._voices.values()]

    def warn_of_unused(self, speakers: Iterable[str]) -> None:
        found = set(map(speaker_key, speakers))
        for key, (name, voice) in self._voices.items():
            if key not in found:
                warn(f"--speaker {name}={voice}: no line has this speaker")
