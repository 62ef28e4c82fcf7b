"""Makes one request's calls to the `text_frontend`, `talker`, `s2mel` and `bigvgan` models."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from indextts_protocol.errors import Reason
from indextts_protocol.speech import Transcript

from ..acoustic.mel_request import VOICE_INPUTS
from ..audio.features import MEL_HOP
from ..errors import InvalidInput
from ..inputs.params import MAX_INT32, FlowParams, SamplingParams
from ..inputs.request import Request
from ..tensors import Tensors, int32, read_string, read_strings, strings
from .conditioning import Conditioning
from .context import RequestContext

# So many segments may decode before they are needed, which bounds what the talker holds for one request.
# A stream has few, because their prefills would delay its next chunk.
SEGMENTS_AHEAD = 31
STREAM_SEGMENTS_AHEAD = 2


@dataclass(frozen=True)
class TokenizedText:
    """A request's text, as `text_frontend` has divided it into segments."""

    talker_inputs: Tensors
    typed: list[str]
    spoken: list[str]
    shown: list[str]
    pauses_ms: list[int]  # There is one before each segment and one after the last.
    warnings: list[str]
    language: str
    transcripts: list[Transcript]  # This is empty unless the request needs the aligner.


def prepare_text(context: RequestContext, request: Request) -> TokenizedText:
    inputs = {
        name: strings(getattr(request, name) or "")
        for name in ("text", "lang", "glossary", "text_before", "text_after")
    }
    inputs["text_normalization"] = np.array([request.text_normalization])
    inputs["transcribe"] = np.array([request.needs_aligner])
    if request.has_own_segment_limit:
        inputs["max_text_tokens_per_segment"] = int32(request.max_text_tokens_per_segment)
    outputs = context.call("text_frontend", inputs)
    return TokenizedText(
        talker_inputs={name: outputs[name] for name in ("text_ids", "text_lengths", "language")},
        typed=read_strings(outputs, "typed"),
        spoken=read_strings(outputs, "spoken"),
        shown=read_strings(outputs, "shown"),
        pauses_ms=outputs["pauses"].tolist(),
        warnings=read_strings(outputs, "warnings"),
        language=read_string(outputs, "lang_code"),
        transcripts=[Transcript.decode(each) for each in read_strings(outputs, "transcripts")],
    )


class TalkerSession:
    """Collects one request's codes from the talker, call by call and one segment after another."""

    def __init__(
        self, context: RequestContext, prompt: Tensors, pause_after_first: bool, job: str = ""
    ) -> None:
        """Prepares a job. With `pause_after_first`, it leaves the device to S2Mel after its first answer."""
        self._context, self._job = context, job or context.job
        self._unfinished_segments = len(prompt["text_lengths"])
        self._first_inputs = prompt
        if pause_after_first:
            self._first_inputs = prompt | {"ahead": int32(0), "hold": np.array([True])}

    def collect(self, wanted: int) -> Tensors:
        """Waits for `wanted` more codes of the current segment, or for its end."""
        ahead = STREAM_SEGMENTS_AHEAD if self._context.is_live else SEGMENTS_AHEAD
        inputs = {"wanted": int32(wanted), "ahead": int32(ahead)} | self._first_inputs
        self._first_inputs = {}
        self._context.talker_jobs.add(self._job)
        outputs = self._context.call("talker", inputs, self._job)
        if read_string(outputs, "finish_reason"):
            self._unfinished_segments -= 1
        if not self._unfinished_segments:
            self._context.talker_jobs.discard(self._job)
        return outputs


class RemoteSegment:
    """Takes one segment through `talker`, `s2mel` and `bigvgan`. It implements `chunking.SegmentStages`."""

    def __init__(
        self, context: RequestContext, talker: TalkerSession, voice: Tensors, flow: FlowParams, index: int
    ) -> None:
        self._context, self._talker = context, talker
        self._voice = {name: voice[name] for name in VOICE_INPUTS}
        self._s2mel_inputs = flow.tensors() | {"segment": int32(index)}
        self._latents: list[np.ndarray] = []
        self.index = index
        self.codes = int32()
        self.finish_reason = ""
        self.fitted_frames: int | None = None  # It is set when `target_seconds` decides the length.
        # With `max_takes`, the take that is kept is told how many were made, and what is wrong with it.
        self.takes = 1
        self.faults: list[str] = []

    def decode(self, at_least: int = MAX_INT32) -> int:
        if len(self.codes) < at_least and not self.finish_reason:
            outputs = self._talker.collect(at_least - len(self.codes))
            self.codes = np.concatenate([self.codes, outputs["codes"]])
            self._latents.append(outputs["latents"])
            self.finish_reason = read_string(outputs, "finish_reason")
        return len(self.codes)

    def mel(self, codes: int, frames: int, first: int, spoken: np.ndarray) -> np.ndarray:
        inputs = {
            "codes": self.codes[:codes],
            "latents": np.concatenate(self._latents)[:codes],
            "frames": int32(frames),
            "first": int32(first),
            "spoken_mel": spoken,
            **self._s2mel_inputs,
            **self._context.priority(frames * MEL_HOP),
        }
        if self._context.has_sent_voice:
            try:
                return self._context.call("s2mel", inputs)["mel"]
            except InvalidInput as error:  # A busy `s2mel` may have forgotten the voice.
                if error.reason != Reason.VOICE_NOT_SENT:
                    raise
        self._context.has_sent_voice = True
        return self._context.call("s2mel", inputs | self._voice)["mel"]

    def audio(self, mel: np.ndarray, first: int, end: int) -> np.ndarray:
        inputs = {"mel": mel, "first": int32(first), "end": int32(end)}
        return self._context.call("bigvgan", inputs | self._context.priority(end * MEL_HOP))["audio"]


def start_talker(
    context: RequestContext,
    request: Request,
    text: TokenizedText,
    conditioning: Conditioning,
    pause_after_first: bool,
) -> deque[RemoteSegment]:
    """Returns the request's segments in order. The prompt is sent when the first one asks for codes."""
    prompt = _prompt(text.talker_inputs, conditioning, request.sampling)
    talker = TalkerSession(context, prompt, pause_after_first)
    return deque(
        RemoteSegment(context, talker, conditioning.voice, request.flow, index)
        for index in range(len(text.typed))
    )


def start_retake(
    context: RequestContext,
    request: Request,
    text: TokenizedText,
    conditioning: Conditioning,
    index: int,
    seed: int,
) -> RemoteSegment:
    """Returns one segment again, with another seed. It is a job of its own, beside the later segments."""
    ids, lengths = text.talker_inputs["text_ids"], text.talker_inputs["text_lengths"]
    own_text = {
        "text_ids": ids[lengths[:index].sum() :][: lengths[index]],
        "text_lengths": lengths[index : index + 1],
    }
    prompt = _prompt(text.talker_inputs | own_text, conditioning, replace(request.sampling, seed=seed))
    talker = TalkerSession(context, prompt, pause_after_first=False, job=f"{context.job}-retake")
    return RemoteSegment(context, talker, conditioning.voice, replace(request.flow, seed=seed), index)


def _prompt(text: Tensors, conditioning: Conditioning, sampling: SamplingParams) -> Tensors:
    speaker = {"speaker_latents": conditioning.voice["speaker_latents"], "emotion": conditioning.emotion}
    return text | speaker | sampling.tensors()
