"""Replaces the three modules that need a package which a bare GPU machine lacks. None uses the GPU."""

import importlib
import re
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace
from typing import Any

from indextts_runtime.audio.features import SAMPLE_RATE
from indextts_runtime.repository.parts import Repository
from indextts_runtime.tensors import Tensors
from indextts_runtime.text.scene.role import Role
from testkit.conformance.kit import FULL, TINY, load_cases
from testkit.conformance.stages import read_wav


class SceneReader:
    """A text front end without a tokenizer or direction.

    A recorded text gets its recorded ids. In any other, a sentence is a segment and a byte is an id.
    """

    def __init__(self, repository: Repository) -> None:
        manifest = repository.manifest
        self._id_count = manifest.talker.text_ids
        self._cases = {
            case.request["text"]: case
            for checkpoint in TINY + FULL
            if checkpoint.endswith(manifest.model)
            for case in load_cases(checkpoint, beams=True).values()
        }

    def prepare(self, text: str, language: str, limit: int | None, *_: object) -> SimpleNamespace:
        if case := self._cases.get(text):
            ids = [case.talker_ids(k) for k in range(len(case.observed["segments"]))]
        else:
            sentences = [sentence.encode()[:limit] for sentence in re.split(r"(?<=[.!?]) ", text)]
            ids = [self._byte_ids(sentence) for sentence in sentences]
        return SimpleNamespace(
            is_directed=False,
            warnings=[],
            segments=[SimpleNamespace(spoken=text, ids=each) for each in ids],
            roles=[Role(language, case.observed.get("lang_id", 0) if case else 0)] * len(ids),
            typed=[text, *[""] * (len(ids) - 1)],  # They must join up to the whole.
            shown=[text] * len(ids),
            pauses=[-1] * (len(ids) + 1),
        )

    def _byte_ids(self, sentence: bytes) -> list[int]:
        start_id, stop_id, first_id = 0, 1, 2
        return [start_id, *(first_id + byte % (self._id_count - first_id) for byte in sentence), stop_id]


def open_reader(repository: Repository) -> SceneReader:
    return SceneReader(repository)


def decode(data: bytes, name: str) -> SimpleNamespace:
    """Reads a clip. The check's clips are all 16-bit WAV files at the model's rate."""
    return SimpleNamespace(samples=read_wav(data), rate=SAMPLE_RATE, warnings=lambda name: [])


class VoiceCache:
    """A voice cache that never evicts."""

    size = 0

    def __init__(self, max_bytes: int) -> None:
        self._clips: dict[tuple[bytes, str], Tensors] = {}
        self._lock = threading.Lock()

    def get(
        self, clip: bytes, name: str, encode: Callable[[bytes, str], Tensors], source: object = None
    ) -> Tensors:
        with self._lock:
            if (clip, name) not in self._clips:
                self._clips[clip, name] = encode(clip, name)
        return self._clips[clip, name]

    def forget_unless(self, has_clip: Callable[..., bool]) -> None:
        """The check deletes no voice."""


@dataclass(frozen=True)
class Substitute:
    """A stand-in for the one name that some models take from a module of the runtime."""

    module: str
    models: list[str]
    stand_in: Any
    note: str


SUBSTITUTES = [
    Substitute(
        "text.scene.reader",
        ["text_frontend"],
        open_reader,
        "recorded ids or bytes stand in for the tokenizer",
    ),
    Substitute(
        "audio.decode", ["audio_features", "voices"], decode, "a WAV reader stands in for the audio decoder"
    ),
    Substitute(
        "voices.cache",
        ["tts", "tts_stream"],
        VoiceCache,
        "a dictionary stands in for the voice cache",
    ),
]


def substitute_missing(model: str) -> list[str]:
    """Replaces only what cannot be imported, and returns a note on each replacement for the report."""
    notes = []
    for substitute in SUBSTITUTES:
        if model not in substitute.models:
            continue
        name = f"indextts_runtime.{substitute.module}"
        try:
            importlib.import_module(name)
        except ModuleNotFoundError as error:
            module = sys.modules[name] = ModuleType(name)
            setattr(module, substitute.stand_in.__name__, substitute.stand_in)
            notes.append(f"{error.name} is not installed, so {substitute.note}")
    return notes
