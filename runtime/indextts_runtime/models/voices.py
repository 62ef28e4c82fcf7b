"""The `voices` model registers, lists and deletes named voices."""

import json
from contextlib import suppress
from typing import Any

from ..audio.decode import decode
from ..errors import InvalidInput
from ..hosting.interfaces import Host
from ..inputs.clips import read_clip
from ..tensors import Tensors, read_string, strings
from ..voices.store import VoiceStore

MAX_DESCRIPTION = 1000
MAX_NOTES = 10_000


class VoicesModel:
    """Carries out one action on the voice store, and answers with the voices that it concerns."""

    def __init__(self, host: Host) -> None:
        self._store = VoiceStore.of(host.repository.settings)

    def __call__(self, inputs: Tensors) -> Tensors:
        match read_string(inputs, "action"):
            case "list":
                voices, warnings = self._store.entries(read_string(inputs, "name"))
            case "register":
                voice, warnings = self._register(inputs)
                voices = [voice]
            case "delete":
                self._store.delete(read_string(inputs, "name"))
                voices, warnings = [], []
            case _:
                raise InvalidInput("action", "must be register, list or delete")
        return {"details": strings(json.dumps({"voices": voices, "warnings": warnings}, ensure_ascii=False))}

    def _register(self, inputs: Tensors) -> tuple[dict[str, Any], list[str]]:
        audio = read_clip(inputs, "audio")
        description = read_string(inputs, "description")
        if audio is None:
            raise InvalidInput("audio", "must be given to register a voice")
        if len(description) > MAX_DESCRIPTION:
            raise InvalidInput("description", f"may have at most {MAX_DESCRIPTION:,} characters")
        clip = decode(audio, "audio")
        seconds = len(clip.samples) / clip.rate
        name, notes = read_string(inputs, "name"), _read_notes(inputs)
        return self._store.register(name, audio, seconds, description, notes), clip.warnings("audio")


def _read_notes(inputs: Tensors) -> dict[str, str]:
    text = read_string(inputs, "notes", "{}")
    with suppress(ValueError, RecursionError):
        notes = json.loads(text) if len(text) <= MAX_NOTES else None
        if isinstance(notes, dict) and all(isinstance(note, str) for note in notes.values()):
            json.dumps(notes, ensure_ascii=False).encode()  # Half a surrogate pair would break every list.
            return notes
    raise InvalidInput("notes", f"must be a JSON object of strings, in at most {MAX_NOTES:,} characters")
