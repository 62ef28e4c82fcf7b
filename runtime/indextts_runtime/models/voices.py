"""The `voices` model registers, lists and deletes named voices."""

import json
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from .. import metrics, progress
from ..audio.decode import decode
from ..errors import Cancelled, InvalidInput
from ..hosting.interfaces import Host, Reply
from ..hosting.outside_calls import OutsideCalls
from ..inputs.clips import read_clip
from ..tensors import Tensors, read_string, strings
from ..voices.store import VoiceStore

MAX_DESCRIPTION = 1000
MAX_NOTES = 10_000
MAX_CALLS = {"lookup": 1024, "change": 256, "list": 64}


class VoicesModel:
    """Carries out one action on the voice store, and answers with the voices that it concerns.

    Lookups, changes and whole lists each have a thread, since speech in a named voice waits for a lookup.
    """

    def __init__(self, host: Host) -> None:
        self._store = VoiceStore.of(host.repository.settings)
        self._calls = OutsideCalls(host, metrics.CALLS_PENDING, metrics.CALLS)
        self._threads = {kind: ThreadPoolExecutor(1, thread_name_prefix=kind) for kind in MAX_CALLS}
        self._waiting_lists: deque[Reply] = deque()

    def accept(self, inputs: Tensors, reply: Reply) -> None:
        action, name = read_string(inputs, "action"), read_string(inputs, "name")
        kind = "change" if action != "list" else "lookup" if name else "list"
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
                outputs = self._act(inputs, check_callers)
            for reply in replies:
                reply.finish(outputs)
        except Exception as error:
            for reply in replies:
                reply.fail(error)

    def _act(self, inputs: Tensors, check_callers: Callable[[], None]) -> Tensors:
        match read_string(inputs, "action"):
            case "list":
                voices, warnings = self._store.entries(read_string(inputs, "name"), check_callers)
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
