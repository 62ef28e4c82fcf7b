"""The values that the client's calls return."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from itertools import zip_longest
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from indextts_protocol.direction.ssml import reopened
from indextts_protocol.speech import Segment, Transcript, Word

from .audio.formats import AudioFormat, Encoding, container_of
from .audio.labels import Label
from .captions import subtitles
from .captions.joining import joined_details
from .captions.shown import shown_of
from .errors import InvalidRequest
from .files import write_whole, writing_whole


@dataclass(frozen=True, eq=False)
class Speech:
    """A whole utterance, or one chunk of a stream."""

    samples: np.ndarray = field(repr=False)  # float32, mono, -1 to 1.
    sample_rate: int
    codes: np.ndarray = field(repr=False)
    details: dict[str, Any]

    @classmethod
    def read(cls, outputs: dict[str, np.ndarray]) -> "Speech":
        details = json.loads(outputs["details"][0])
        samples = _with_silences(outputs["audio"], details.pop("silences", []))
        return cls(samples, int(outputs["sample_rate"][0]), outputs["codes"].copy(), details)

    @classmethod
    def join(cls, chunks: Iterable["Speech"]) -> "Speech":
        """Joins results end to end: whole utterances, the chunks of streams, or both."""
        parts = list(chunks)
        if not parts:
            raise InvalidRequest("there is no speech to join")
        rate = parts[0].sample_rate
        if any(part.sample_rate != rate for part in parts):
            raise InvalidRequest("only speech of one sample rate can be joined")
        details = joined_details([(part.details, len(part.samples)) for part in parts], rate)
        samples = np.concatenate([part.samples for part in parts])
        return cls(samples, rate, np.concatenate([part.codes for part in parts]), details)

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.sample_rate

    @property
    def seed(self) -> int:
        return self.details["seed"]

    @property
    def warnings(self) -> list[str]:
        return self.details["warnings"]

    @property
    def segments(self) -> list[Segment]:
        return [
            Segment(**_known(Segment, each | {"shown": shown_of(each)})) for each in self.details["segments"]
        ]

    @property
    def words(self) -> list[Word]:
        """The words, if `word_timestamps` was asked for. A chunk has those of the segment before it."""
        return [Word(**_known(Word, word)) for word in self.details.get("words", [])]

    def encode(self, audio_format: AudioFormat) -> bytes:
        from .audio.writer import encode  # FFmpeg is loaded only for those who use it.

        return encode(self.samples, self.sample_rate, audio_format)

    def save(
        self,
        path: str | PathLike[str],
        *,
        sample_rate: int | None = None,
        encoding: Encoding | None = None,
        loudness: float | None = None,
        bit_rate: int | None = None,
        peak: float | None = None,
        label: Label | None = Label(),  # noqa: B008 (it is immutable)
    ) -> None:
        """Writes the format that the extension names. An older file is replaced only by a whole one."""
        from .audio.writer import encode_into

        audio_format = AudioFormat(
            container_of(Path(path)), sample_rate, encoding, loudness, bit_rate, peak, label
        )
        with writing_whole(Path(path)) as file:
            encode_into(file, [self.samples], self.sample_rate, audio_format)

    def save_subtitles(self, path: str | PathLike[str], *, names: bool = False) -> None:
        """Writes SRT or WebVTT, by the path's extension: short cues with words, or else one to a segment.

        WebVTT says who speaks in a scene, and with `names` SRT does too.
        """
        kind = subtitles.kind_of(Path(path))
        content = subtitles.write(self.details["segments"], kind, self.details.get("words", ()), names)
        write_whole(Path(path), content.encode())


@dataclass(frozen=True)
class ReadSegment:
    """A piece of a text that would be spoken in one go: as it was typed, and as the model would read it."""

    text: str
    spoken: str
    transcript: Transcript | None = field(default=None, repr=False)  # This is for the `aligner` model.
    shown: str = ""


@dataclass(frozen=True)
class Reading:
    """How the server reads a text. The segments' texts join up to the whole."""

    segments: list[ReadSegment]
    language: str
    warnings: list[str]
    pauses: list[int] = field(default_factory=list, repr=False)  # These are as `text_frontend` gives them.

    @classmethod
    def read(cls, outputs: dict[str, np.ndarray]) -> "Reading":
        typed, spoken, shown, (language,), warnings = (
            [each.decode() for each in outputs[name]]
            for name in ("typed", "spoken", "shown", "lang_code", "warnings")
        )
        transcripts = map(Transcript.decode, outputs.get("transcripts", []))
        segments = [ReadSegment(*each) for each in zip_longest(typed, spoken, transcripts, shown)]
        return cls(segments, language, warnings, outputs["pauses"].tolist())


@dataclass(frozen=True)
class Sentences:
    """A text's settled sentences or clauses, and the `rest`, which more text could still change.

    They join up to the text. `rest_looks_finished` says that the rest ends as a sentence does.
    `shown` has the visible prose of each text, and then that of the rest.
    """

    texts: list[str]
    rest: str
    rest_looks_finished: bool
    shown: list[str] = field(default_factory=list)

    @property
    def directed(self) -> list[str]:
        """Each of `texts` after the tags of direction that are open where it starts, to be spoken apart."""
        return list(reopened(self.texts))


@dataclass(frozen=True)
class Voice:
    """A registered voice. `seconds` is the length of the part of its clip that is used."""

    name: str
    description: str
    registered: str  # ISO 8601.
    seconds: float
    bytes: int
    sha256: str
    notes: dict[str, str] = field(default_factory=dict)
    replaced: str = field(default="", compare=False)  # After a change, this names the voice that gave way.
    warnings: list[str] = field(default_factory=list, compare=False)  # Registering says these of its clip.
    owner: str = ""  # This is the owner of the gateway's key that registered it.
    is_private: bool = False

    @classmethod
    def read(cls, entry: dict[str, Any]) -> "Voice":
        return cls(**_known(cls, entry))


@dataclass(frozen=True)
class ServerInfo:
    """A server's address, whether it has the emotion model and the aligner, and what it runs."""

    url: str
    triton_version: str
    emotion_text: bool
    aligner: bool = False
    release: str = ""
    model: str = ""  # This names the weights and the preset.
    default_voice: str = ""  # This is the SHA-256 of its clip.


def _with_silences(speech: np.ndarray, silences: list[list[int]]) -> np.ndarray:
    """Puts back the pauses that the server left out. Each is given as its start and its length."""
    samples = np.zeros(len(speech) + sum(length for _, length in silences), np.float32)
    taken = position = 0
    for start, length in [*silences, [len(samples), 0]]:
        samples[position:start] = speech[taken : taken + start - position]
        taken += start - position
        position = start + length
    return samples


def _known(kind: type, values: dict[str, Any]) -> dict[str, Any]:
    """Keeps the values that the dataclass has fields for, because a later server may send more."""
    return {item.name: values[item.name] for item in fields(kind) if item.name in values}
