"""Builds a request's answer: its audio as chunks, and the `details` that describe them."""

import json
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from indextts_protocol.direction.elements import Emotion
from indextts_protocol.direction.turns import is_same_voice
from indextts_protocol.gaps import gap_ms
from indextts_protocol.text.silent import without_silent

from ..audio.features import SAMPLE_RATE
from ..errors import InvalidInput
from ..inputs.request import MAX_HOURS, Request
from ..tensors import Tensors, int32, strings
from ..text.markup.breaks import NO_BREAK, split_at_breaks
from ..text.traced import TracedText
from .assembly import AudioAssembler, Passage, joined, pause_samples, samples_in, silences
from .casting import Performer
from .chunking import AudioPiece
from .context import RequestContext
from .cuts import listed
from .remote_stages import RemoteSegment, TokenizedText

SHORT_SILENCE_MS = 250


@dataclass(frozen=True)
class Chunk:
    """A chunk is one message of a stream. Joined end to end, a request's chunks are the answer of `tts`."""

    passage: Passage
    codes: np.ndarray
    warnings: list[str]
    ended_segments: list[dict[str, Any]]
    current_segment: dict[str, Any]
    details: dict[str, Any]  # These describe the whole request, such as its seed.
    expected_samples: int  # The whole answer's `audio` will have about so many.
    is_last: bool
    words: list[dict[str, Any]] | None = None  # It is None unless the request asks for them.


def outputs_of(chunks: list[Chunk], omit_silence: bool, **more_details: Any) -> Tensors:
    """Joins chunks into the output tensors of one answer."""
    details = {
        **chunks[-1].details,
        "warnings": [warning for chunk in chunks for warning in chunk.warnings],
        "segments": [segment for chunk in chunks for segment in chunk.ended_segments],
        **more_details,
    }
    if chunks[-1].words is not None:
        details["words"] = [word for chunk in chunks for word in chunk.words or []]
    passages = [chunk.passage for chunk in chunks]
    if omit_silence:
        details["silences"] = silences(passages)
    return {
        "audio": np.concatenate([each.speech for each in passages]) if omit_silence else joined(passages),
        "sample_rate": int32(SAMPLE_RATE),
        "codes": np.concatenate([chunk.codes for chunk in chunks]),
        "details": strings(json.dumps(details, ensure_ascii=False)),
    }


class ResponseBuilder:
    """Turns each rendered piece of audio into a chunk, which has all that is new since the chunk before."""

    def __init__(
        self,
        context: RequestContext,
        request: Request,
        text: TokenizedText,
        cast: list[Performer],
        warnings: list[str],
    ) -> None:
        self._context, self._request, self._text, self._cast = context, request, text, cast
        self._unsent_warnings = list(dict.fromkeys(text.warnings + warnings))
        self._sent_codes = 0  # This counts only those of the current segment.
        self._speech_samples = 0
        self._cuts: list[list[int]] = []
        self._details: dict[str, Any] = {"seed": request.sampling.seed}
        undirected = [
            each for each, role in zip(cast, text.roles, strict=True) if role.direction.emotion == Emotion()
        ]
        if request.emo_text is not None and undirected:
            self._details["emo_vector"] = undirected[0].conditioning.emo_vector
        pauses = pause_samples(text.pauses_ms, self._gaps_ms())
        self.silent_samples = sum(pauses)
        _check_length(self.silent_samples)
        self._assembler = AudioAssembler(pauses, request.fade_ms)

    def _gaps_ms(self) -> list[int]:
        """Returns the silence between each two segments, for where no break is typed."""
        controls = dict(vars(self._request))
        if not self._request.has_own_interval:
            del controls["interval_silence"]
        return [
            0
            if role.continues
            else gap_ms(controls, not is_same_voice(before.conditioning.name, performer.conditioning.name))
            for (before, performer), role in zip(pairwise(self._cast), self._text.roles[1:], strict=True)
        ]

    def note_fit(self, duration_factor: float, padding_samples: int) -> None:
        """Takes the pace that meets `target_seconds`, and the silence that makes up the last samples."""
        self._assembler.pad_end(padding_samples)
        self._details["duration_factor"] = round(duration_factor, 3)
        if self._request.flow.duration_factor != 1:
            self._unsent_warnings.append("duration_factor is not used when target_seconds is given")

    def add(self, segment: RemoteSegment, piece: AudioPiece) -> Chunk:
        description = {
            "text": self._text.typed[segment.index],
            "spoken": self._text.spoken[segment.index],
            "shown": self._text.shown[segment.index],
            "voice": self._cast[segment.index].conditioning.name,
            "start": self._assembler.segment_start,
        }
        passage = self._assembler.add(piece.audio, piece.ends_segment)
        _check_length(self._assembler.samples)
        self._context.samples_made += passage.length
        self._speech_samples += len(passage.speech)

        codes = segment.codes[self._sent_codes : piece.codes]
        self._sent_codes = 0 if piece.ends_segment else piece.codes
        ended_segments = [self._end_segment(segment, description)] if piece.ends_segment else []
        warnings, self._unsent_warnings = self._unsent_warnings, []
        is_last = piece.ends_segment and segment.index == len(self._text.typed) - 1
        if piece.cut is not None:
            self._cuts += [[] for _ in range(segment.index + 1 - len(self._cuts))]
            self._cuts[-1] += [piece.cut] if piece.cut else []
            if is_last:
                self._details["cuts"] = listed(self._cuts)
        return Chunk(
            passage=passage,
            codes=codes,
            warnings=warnings,
            ended_segments=ended_segments,
            current_segment={"index": segment.index, **description},
            details=self._details.copy(),
            expected_samples=self._expected_samples(segment.index + 1),
            is_last=is_last,
        )

    def _expected_samples(self, segments_begun: int) -> int:
        speech = self._speech_samples * len(self._text.typed) // segments_begun
        return speech if self._request.parameters.omit_silence else speech + self.silent_samples

    def _end_segment(self, segment: RemoteSegment, description: dict[str, Any]) -> dict[str, Any]:
        """Completes a segment's description, and warns if it ended badly."""
        start, end = self._assembler.spans[-1]
        if segment.finish_reason == "length":
            limit = self._request.sampling.max_mel_tokens
            self._unsent_warnings.append(f"segment {segment.index} was cut off at max_mel_tokens ({limit})")
        if start == end:
            self._unsent_warnings.append(f"segment {segment.index} has no sound; try another seed")
        description = {**description, "end": end, "finish_reason": segment.finish_reason}
        if self._request.max_takes > 1:
            self._details["takes"] = self._details.get("takes", 0) + segment.takes
            description["takes"] = segment.takes
        if segment.faults:
            faults = "; ".join(segment.faults)
            self._unsent_warnings.append(
                f"segment {segment.index} did not pass in {segment.takes} takes: {faults}"
            )
        return description


def silent_chunk(request: Request) -> Chunk:
    """Returns the whole answer to a text with nothing to speak: its breaks, or else a short silence."""
    text = TracedText.typed(without_silent(request.text))
    breaks = [pause for _, pause in split_at_breaks(text) if pause != NO_BREAK]
    samples = samples_in(sum(breaks) or SHORT_SILENCE_MS)
    return Chunk(
        passage=Passage(0, np.zeros(0, np.float32), samples),
        codes=int32(),
        warnings=[] if breaks else ["the text has nothing to speak, so the answer is a short silence"],
        ended_segments=[],
        current_segment={
            "index": 0,
            "text": request.text,
            "spoken": "",
            "shown": "",
            "voice": "",
            "start": 0.0,
        },
        details={"seed": request.sampling.seed},
        expected_samples=samples,
        is_last=True,
        words=[] if request.word_timestamps else None,
    )


def _check_length(samples: int) -> None:
    if samples > MAX_HOURS * 3600 * SAMPLE_RATE:
        raise InvalidInput("text", f"and interval_silence may give at most {MAX_HOURS} hours of audio")
