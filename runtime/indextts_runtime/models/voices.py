"""The `voices` model lists, changes and hands out named voices."""

import base64
import json
import sys
import uuid
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any

from indextts_protocol.errors import Reason
from indextts_protocol.parameters import Parameters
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
from ..voices.owners import VisibleVoices
from ..voices.store import VoiceStore
from ..voices.voice_file import Entry

MAX_DESCRIPTION = 1000
MAX_CALLS = {"lookup": 1024, "change": 256, "list": 64, "download": 8}
ACTIONS = ("list", "register", "edit", "share", "unshare", "restore", "delete", "download", "check")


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
        """Answers all of an owner's that have waited from one reading, which began after they asked."""
        by_owner = defaultdict[str, list[Reply]](list)
        for _ in range(len(self._waiting_lists)):
            reply = self._waiting_lists.popleft()
            by_owner[Parameters.read(reply.parameters).owner].append(reply)
        for replies in by_owner.values():
            self._answer(inputs, replies)

    def _answer(self, inputs: Tensors, replies: list[Reply]) -> None:
        def check_callers() -> None:
            if all(reply.is_cancelled() for reply in replies):
                raise Cancelled("the caller has left")

        try:
            check_callers()
            with progress.step():
                parameters = Parameters.read(replies[0].parameters)
                details = {"voices": [], "warnings": [], **self._act(inputs, parameters, check_callers)}
                outputs = {"details": strings(json.dumps(details, ensure_ascii=False))}
            for reply in replies:
                reply.finish(outputs)
        except Exception as error:
            for reply in replies:
                reply.fail(error)

    def _act(
        self, inputs: Tensors, parameters: Parameters, check_callers: Callable[[], None]
    ) -> dict[str, Any]:
        name, voices = read_string(inputs, "name"), VisibleVoices(self._store, parameters)
        match action := read_string(inputs, "action"):
            case "list":
                entries, warnings = voices.entries(name, check_callers)
                return {"voices": entries, "warnings": warnings}
            case "register":
                return self._register(voices, name, inputs, parameters)
            case "edit":
                return self._edit(voices, name, inputs, parameters)
            case "share" | "unshare":
                return self._move(voices, name, parameters, shares=action == "share")
            case "restore":
                store = voices.store_of(name)
                voice = store.restore(name, voices.guard_of(store))
                _log("restored", name, f"to clip {voice['sha256'][:12]} of {voice['registered']}", parameters)
                return {"voices": [voices.listed(voice, store)]}
            case "delete":
                store = voices.store_of(name)
                store.delete(name, voices.guard_of(store))
                _log("deleted", name, "with its earlier versions", parameters)
                return {}
            case "download":  # As text, it also passes through Triton's JSON routes.
                audio = voices.store_of(name).audio(name, "name")
                return {"audio": "data:;base64," + base64.b64encode(audio).decode()}
            case "check":
                clip = decode(_read_audio(inputs), "audio")
                return {"warnings": clip.warnings("audio") + flaws_of(clip.samples, clip.rate)}
        raise InvalidInput("action", f"must be one of {', '.join(ACTIONS)}")

    def _register(
        self, voices: VisibleVoices, name: str, inputs: Tensors, parameters: Parameters
    ) -> dict[str, Any]:
        audio, description = _read_audio(inputs), _read_description(inputs)
        clip = decode(audio, "audio")
        notes = changed_notes({}, read_notes(inputs), read_defaults(inputs))
        store = voices.shared if parameters.shared else voices.own
        if parameters.shared and voices.store_of(name) != store:  # Its owner could not reach the new one.
            raise InvalidInput("name", "is taken by a private voice; share that one", Reason.VOICE_EXISTS)
        self._check_defaults(voices, store, name, defaults_in(notes))
        seconds, replace = len(clip.samples) / clip.rate, read_flag(inputs, "replace", True)
        voice = store.register(
            name, audio, seconds, description, notes, replace, voices.owner, voices.guard_of(store)
        )
        change = "replaced" if "replaced" in voice else "registered"
        _log(change, name, f"with clip {voice['sha256'][:12]}{', shared' * parameters.shared}", parameters)
        warnings = clip.warnings("audio") + flaws_of(clip.samples, clip.rate)
        return {"voices": [voices.listed(voice, store)], "warnings": warnings}

    def _edit(
        self, voices: VisibleVoices, name: str, inputs: Tensors, parameters: Parameters
    ) -> dict[str, Any]:
        if "audio" in inputs:
            raise InvalidInput("audio", "cannot be edited; register the voice again")
        store, notes, defaults = voices.store_of(name), read_notes(inputs), read_defaults(inputs)
        described = {"description": _read_description(inputs)} if "description" in inputs else {}
        self._check_defaults(voices, store, name, defaults_in(notes) | defaults)

        def change(entry: Entry) -> Entry:
            voices.guard_of(store)(entry)
            kept = changed_notes(entry.pop("notes", {}), notes, defaults)
            return entry | described | ({"notes": kept} if kept else {})

        voice = store.edit(name, change)
        _log("edited", name, f"in {[*described, *notes, *defaults]!a}", parameters)
        return {"voices": [voices.listed(voice, store)]}

    def _move(self, voices: VisibleVoices, name: str, parameters: Parameters, shares: bool) -> dict[str, Any]:
        if not (shares or voices.owner):
            raise InvalidInput("name", f"{name!r} cannot be private without an owner", Reason.NOT_ALLOWED)
        source, target = voices.store_of(name), voices.shared if shares else voices.own

        def guard(entry: Entry) -> None:
            if not shares:
                voices.require_ownership(entry)
            elif (other := defaults_in(entry.get("notes", {})).get("emo_voice")) is not None:
                self._check_defaults(voices, target, name, {"emo_voice": other})

        if source == target:
            return {"voices": [voices.listed(source.entry(name), source)]}
        voice = source.move(name, target, guard)
        _log("shared" if shares else "made private", name, "with its earlier versions", parameters)
        return {"voices": [voices.listed(voice, target)]}

    def _check_defaults(
        self, voices: VisibleVoices, store: VoiceStore, name: str, defaults: dict[str, Any]
    ) -> None:
        """Refuses the defaults that only a server can judge, and with which every request would fail."""
        if (other := defaults.get("emo_voice")) is not None and folded_name(str(other)) != folded_name(name):
            try:  # Everybody sees a shared voice's defaults, so they may name no private one.
                found_in = store if store == voices.shared else voices.store_of(str(other), "emo_voice")
                found_in.audio(str(other), "emo_voice")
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


def _log(change: str, name: str, detail: str, parameters: Parameters) -> None:
    """Notes a change in the server's log. That outlasts a deletion, so it gets no note and no description."""
    moment = datetime.now(UTC).isoformat(timespec="seconds")
    by = "".join(
        f" {label}={value!r}"
        for label, value in [("key", parameters.key), ("owner", parameters.owner)]
        if value
    )
    print(f"{moment} voice {name.strip()!r} {change} {detail}{by}", file=sys.stderr, flush=True)
