"""One request's way through the inner models, from text to chunks of audio."""

import json
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..acoustic import timing
from ..audio.features import SAMPLE_RATE
from ..errors import InvalidInput
from ..hosting.interfaces import Host
from ..inputs.request import MAX_HOURS, Request
from ..tensors import Tensors, int32, read_strings, strings
from .assembly import AudioAssembler, pause_samples
from .chunking import AudioPiece, Chunker, whole
from .conditioning import Conditioner
from .context import RequestContext
from .remote_segments import RemoteSegment, TalkerSession


@dataclass(frozen=True)
class Chunk:
    """Joined end to end, a request's chunks give its audio, codes, warnings and segments."""

    audio: np.ndarray
    codes: np.ndarray
    warnings: list[str]
    segments: list[dict[str, Any]]  # Those that end in it.
    details: dict[str, Any]  # The rest of `details`.
    speaking: dict[str, Any]  # The segment that it is part of.
    is_last: bool


def outputs_of(chunks: list[Chunk], **more_details: Any) -> Tensors:
    details = {
        "warnings": [warning for chunk in chunks for warning in chunk.warnings],
        "segments": [segment for chunk in chunks for segment in chunk.segments],
    }
    return {
        "audio": np.concatenate([chunk.audio for chunk in chunks]),
        "sample_rate": int32(SAMPLE_RATE),
        "codes": np.concatenate([chunk.codes for chunk in chunks]),
        "details": strings(json.dumps(chunks[-1].details | details | more_details, ensure_ascii=False)),
    }


class Synthesizer:
    def __init__(self, host: Host) -> None:
        self._spec = host.repository.manifest.s2mel
        self._limits = host.repository.manifest.limits
        self._conditioner = Conditioner(host)

    def chunks(self, job: RequestContext, request: Request) -> Iterator[Chunk]:
        script = job.call("text_frontend", _text_inputs(request))
        given = self._conditioner.condition(job, request)
        warnings = read_strings(script, "warnings") + given.warnings
        details: dict[str, Any] = {"seed": request.sampling.seed}
        if request.emo_text is not None:
            details["emo_vector"] = given.emo_vector
        texts = list(zip(read_strings(script, "typed"), read_strings(script, "spoken"), strict=True))
        pauses = pause_samples(script["pauses"].tolist(), request.interval_silence)
        _check_length(sum(pauses))

        # Beams have no codes, and a target no pace, until the end.
        by_segment = request.stream_by_segment or request.sampling.num_beams > 1 or request.target_seconds
        in_pieces = job.streams and not by_segment
        prompt = {name: script[name] for name in ("text_ids", "text_lengths", "language")}
        prompt |= {"speaker_latents": given.voice["speaker_latents"], "emotion": given.emotion}
        talk = TalkerSession(job, prompt | request.sampling.tensors(), in_a_hurry=in_pieces)
        segments = deque(RemoteSegment(job, talk, given.voice, request.flow, k) for k in range(len(texts)))
        fitted: list[int] = []
        if request.target_seconds:
            semantic = [segment.decode() * self._spec.frames_per_code for segment in segments]
            fitted, padding = timing.fit_to_duration(
                semantic,
                sum(pauses),
                request.target_seconds,
                request.sampling.seed,
                self._limits.max_duration_factor,
            )
            pauses[-1] += padding
            details["duration_factor"] = round(sum(fitted) / max(1, timing.frame_count(sum(semantic))), 3)
            if request.flow.duration_factor != 1:
                warnings.append("duration_factor is not used when target_seconds is given")

        track = AudioAssembler(pauses, request.fade_ms)
        chunker = Chunker(self._spec, request.flow.duration_factor, request.first_chunk_ms)
        for index, (typed, spoken) in enumerate(texts):
            segment, sent_codes = segments.popleft(), 0  # Off the queue, so that its latents can be freed.
            pieces: Iterable[AudioPiece]
            if in_pieces:
                pieces = chunker.pieces(segment)
            else:
                codes = segment.decode()
                usual = timing.frame_count(codes * self._spec.frames_per_code, request.flow.duration_factor)
                pieces = [whole(segment, codes, fitted[index] if fitted else usual)]
            described = {"text": typed, "spoken": spoken, "start": track.start}
            for piece in pieces:
                audio, ended = track.add(piece.audio, piece.ends_segment), []
                _check_length(track.samples)
                if piece.ends_segment:
                    ended = [described | {"end": track.spans[-1][1], "finish_reason": segment.finish_reason}]
                    warnings += _faults(index, ended[0], request)
                details["timings"] = {stage: round(seconds, 4) for stage, seconds in job.seconds.items()}
                job.note_audio(len(audio))
                yield Chunk(
                    audio=audio,
                    codes=segment.codes[sent_codes : piece.codes],
                    warnings=warnings,
                    segments=ended,
                    details=details,
                    speaking={"index": index, **described},
                    is_last=piece.ends_segment and not segments,
                )
                sent_codes, warnings = piece.codes, []


def _text_inputs(request: Request) -> Tensors:
    return {
        "text": strings(request.text),
        "lang": strings(request.lang),
        "max_text_tokens_per_segment": int32(request.max_text_tokens_per_segment),
        "text_normalization": np.array([request.text_normalization]),
    }


def _check_length(samples: int) -> None:
    if samples > MAX_HOURS * 3600 * SAMPLE_RATE:
        raise InvalidInput(f"text and interval_silence may give at most {MAX_HOURS} hours of audio")


def _faults(index: int, segment: dict[str, Any], request: Request) -> list[str]:
    cut = f"segment {index} was cut off at max_mel_tokens ({request.sampling.max_mel_tokens})"
    mute = f"segment {index} has no sound; try another seed"
    return [cut] * (segment["finish_reason"] == "length") + [mute] * (segment["start"] == segment["end"])
