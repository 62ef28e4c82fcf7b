"""The `voices` model lists, changes and hands out named voices."""

import base64
import json
import sys
import uuid
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any

from indextts_protocol.voices import folded_name, language_code

from .. import metrics, progress
from ..audio.decode import decode
from ..audio.flaws import flaws_of
from ..errors import Cancelled, InvalidInput
from ..hosting.interfaces import Host, Reply
from ..hosting.outside_calls import OutsideCalls
from ..inputs.clips import read_clip
from ..tensors import Tensors, read_flag, read_string, strings
from ..voices.notes import changed_notes, defaults_in, read_defaults, read_notes
from ..voices.store import VoiceStore
from ..voices.voice_file import Entry

MAX_DESCRIPTION = 1000
MAX_CALLS = {"lookup": 1024, "change": 256, "list": 64, "download": 8}
ACTIONS = ("list", "register", "edit", "restore", "delete", "download", "check")


class VoicesModel:
    """Carries out one action on the voice store, and answers with the voices that it concerns.

    Each kind of call has a thread, since speech in a named voice waits for a lookup.
    """

    def __init__(self, host: Host) -> None:
        self._host = host
        self._store = VoiceStore.of(host.repository.settings)
        self._calls = OutsideCalls(host, metrics.CALLS_PENDING, metrics.CALLS)
        self._threads = {kind: ThreadPoolExecutor(1, thread_name_prefix=kind) for kind in MAX_CALLS}
        self._waiting_lists: deque[Reply] = deque()

    def accept(self, inputs: Tensors, reply: Reply) -> None:
        action, name = read_string(inputs, "action"), read_string(inputs, "name")
        kind = {"list": "lookup" if name else "list", "download": "download"}.get(action, "change")
        reply = self._calls.admit(inputs, reply, kind, MAX_CALLS[kind])
        if kind == "list":
            self._waiting_lists.append(reply)
            self._threads[kind].submit(self._answer_lists, inputs)
        else:
            self._threads[kind].submit(self._answer, inputs, [reply])

    def close(self) -> None:
        for thread in self._threads.values():
            thread.shutdown(wait=False, cancel_futures=True)

    def _answer_lists(self, inputs: Tensors) -> None:
        """Answers all that have waited from one reading of the folder, which began after they asked."""
        self._answer(inputs, [self._waiting_lists.popleft() for _ in range(len(self._waiting_lists))])

    def _answer(self, inputs: Tensors, replies: list[Reply]) -> None:
        def check_callers() -> None:
            if all(reply.is_cancelled() for reply in replies):
                raise Cancelled("the caller has left")

        try:
            check_callers()
            with progress.step():
                details = {"voices": [], "warnings": [], **self._act(inputs, check_callers)}
                outputs = {"details": strings(json.dumps(details, ensure_ascii=False))}
            for reply in replies:
                reply.finish(outputs)
        except Exception as error:
            for reply in replies:
                reply.fail(error)

    def _act(self, inputs: Tensors, check_callers: Callable[[], None]) -> dict[str, Any]:
        name = read_string(inputs, "name")
        match read_string(inputs, "action"):
            case "list":
                voices, warnings = self._store.entries(name, check_callers)
                return {"voices": voices, "warnings": warnings}
            case "register":
                return self._register(name, inputs)
            case "edit":
                return self._edit(name, inputs)
            case "restore":
                voice = self._store.restore(name)
                _log("restored", name, f"to clip {voice['sha256'][:12]} of {voice['registered']}")
                return {"voices": [voice]}
            case "delete":
                self._store.delete(name)
                _log("deleted", name, "with its earlier versions")
                return {}
            case "download":  # As text, it also passes through Triton's JSON routes.
                return {"audio": "data:;base64," + base64.b64encode(self._store.audio(name, "name")).decode()}
            case "check":
                clip = decode(_read_audio(inputs), "audio")
                return {"warnings": clip.warnings("audio") + flaws_of(clip.samples, clip.rate)}
        raise InvalidInput("action", f"must be one of {', '.join(ACTIONS)}")

    def _register(self, name: str, inputs: Tensors) -> dict[str, Any]:
        audio, description = _read_audio(inputs), _read_description(inputs)
        clip = decode(audio, "audio")
        notes = changed_notes({}, read_notes(inputs), read_defaults(inputs))
        self._check_defaults(name, defaults_in(notes))
        seconds, replace = len(clip.samples) / clip.rate, read_flag(inputs, "replace", True)
        voice = self._store.register(name, audio, seconds, description, notes, replace)
        _log("replaced" if "replaced" in voice else "registered", name, f"with clip {voice['sha256'][:12]}")
        return {"voices": [voice], "warnings": clip.warnings("audio") + flaws_of(clip.samples, clip.rate)}

    def _edit(self, name: str, inputs: Tensors) -> dict[str, Any]:
        if "audio" in inputs:
            raise InvalidInput("audio", "cannot be edited; register the voice again")
        notes, defaults = read_notes(inputs), read_defaults(inputs)
        described = {"description": _read_description(inputs)} if "description" in inputs else {}
        self._check_defaults(name, defaults_in(notes) | defaults)

        def change(entry: Entry) -> Entry:
            kept = changed_notes(entry.pop("notes", {}), notes, defaults)
            return entry | described | ({"notes": kept} if kept else {})

        voice = self._store.edit(name, change)
        _log("edited", name, f"in {[*described, *notes, *defaults]!a}")
        return {"voices": [voice]}

    def _check_defaults(self, name: str, defaults: dict[str, Any]) -> None:
        """Refuses the defaults that only a server can judge, and with which every request would fail."""
        if (other := defaults.get("emo_voice")) is not None and folded_name(str(other)) != folded_name(name):
            try:
                self._store.audio(str(other), "emo_voice")
            except InvalidInput as error:
                raise InvalidInput("defaults", f"cannot be used: {error}") from None
        if (language := defaults.get("language")) is not None:
            sample = {"text": strings("a"), "lang": strings(language_code(str(language)))}
            try:
                self._host.call("text_frontend", uuid.uuid4().hex, sample)
            except InvalidInput as error:
                raise InvalidInput("defaults", f"have the language {language!r}, but {error}") from None


def _read_audio(inputs: Tensors) -> bytes:
    if (audio := read_clip(inputs, "audio")) is None:
        raise InvalidInput("audio", "must be given to register a voice")
    return audio


def _read_description(inputs: Tensors) -> str:
    if len(description := read_string(inputs, "description")) > MAX_DESCRIPTION:
        raise InvalidInput("description", f"may have at most {MAX_DESCRIPTION:,} characters")
    return description


def _log(change: str, name: str, detail: str) -> None:
    """Notes a change in the server's log. That outlasts a deletion, so it gets no note and no description."""
    moment = datetime.now(UTC).isoformat(timespec="seconds")
    print(f"{moment} voice {name.strip()!r} {change} {detail}", file=sys.stderr, flush=True)
