"""Makes one request's calls to the `text_frontend`, `talker`, `s2mel` and `bigvgan` models."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from indextts_protocol.errors import Reason
from indextts_protocol.speech import Transcript

from ..acoustic.kept_inputs import FORGET_SECONDS
from ..acoustic.mel_request import VOICE_INPUTS
from ..audio.features import MEL_HOP
from ..errors import InvalidInput
from ..hosting.recent import Recent
from ..inputs.params import MAX_INT32, FlowParams, SamplingParams
from ..inputs.request import Request
from ..inputs.values import is_fixed_default
from ..tensors import Tensors, int32, read_string, read_strings, strings
from ..text.scene.role import Role
from .casting import Performer
from .context import RequestContext
from .pauses import Stretches

# So many segments may decode before they are needed, which bounds what the talker holds for one request.
# A stream has few, because their prefills would delay its next chunk.
SEGMENTS_AHEAD = 31
STREAM_SEGMENTS_AHEAD = 2
# `s2mel` has these voices, unless it has been too busy to keep them.
_sent_voices = Recent[bool](256, FORGET_SECONDS)


@dataclass(frozen=True)
class TokenizedText:
    """A request's text, as `text_frontend` has divided it into segments."""

    ids: list[np.ndarray]
    typed: list[str]
    spoken: list[str]
    shown: list[str]
    pauses_ms: list[int]  # There is one before each segment and one after the last.
    warnings: list[str]
    roles: list[Role]
    is_directed: bool
    transcripts: list[Transcript]  # This is empty unless the request needs the aligner.


def prepare_text(context: RequestContext, request: Request) -> TokenizedText:
    texts = {name: getattr(request, name) for name in ("lang", "glossary", "text_before", "text_after")}
    inputs = {name: strings(text) for name, text in texts.items() if not is_fixed_default(name, text)}
    inputs["text"] = strings(request.text)
    if not request.text_normalization:
        inputs["text_normalization"] = np.array([False])
    if request.needs_aligner:
        inputs["transcribe"] = np.array([True])
    if request.has_own_segment_limit:
        inputs["max_text_tokens_per_segment"] = int32(request.max_text_tokens_per_segment)
    outputs = context.call("text_frontend", inputs)
    lengths = outputs["text_lengths"]
    undirected = Role(read_string(outputs, "lang_code"), int(outputs["language"][0]))
    return TokenizedText(
        ids=np.split(outputs["text_ids"], np.cumsum(lengths)[:-1]),
        typed=read_strings(outputs, "typed"),
        spoken=read_strings(outputs, "spoken"),
        shown=read_strings(outputs, "shown"),
        pauses_ms=outputs["pauses"].tolist(),
        warnings=read_strings(outputs, "warnings"),
        roles=[Role.decode(each) for each in read_strings(outputs, "roles")] or [undirected] * len(lengths),
        is_directed=bool(read_strings(outputs, "roles")),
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
        self._prompt = prompt
        self._until_first_codes = {"ahead": int32(0), "hold": np.array([True])} if pause_after_first else {}

    def collect(self, wanted: int) -> Tensors:
        """Waits for `wanted` more codes of the segment, or for its end. With 0, it only starts the job."""
        ahead = STREAM_SEGMENTS_AHEAD if self._context.listener else SEGMENTS_AHEAD
        inputs = {"wanted": int32(wanted), "ahead": int32(ahead), **self._context.priority(0)}
        inputs |= self._prompt | (self._until_first_codes if wanted else {"ahead": int32(0)})
        self._prompt = {}
        if wanted:
            self._until_first_codes = {}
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
        self._voice, self._voice_id = {name: voice[name] for name in VOICE_INPUTS}, voice["digest"].item()
        self._codes_sent = 0
        self._s2mel_inputs = flow.tensors() | {"segment": int32(index)}
        self._latents: list[np.ndarray] = []
        self.index = index
        self.codes = int32()
        self.finish_reason = ""
        # These are set when `target_seconds` decides the length, and so also which pauses are shortened.
        self.fitted_frames: int | None = None
        self.fitted_cuts: Stretches | None = None
        # With `max_takes`, the take that is kept is told how many were made, and what is wrong with it.
        self.takes = 1
        self.faults: list[str] = []

    def begin(self) -> None:
        """Has the talker start on the segment, and does not wait for it."""
        self._collect(0)

    def decode(self, at_least: int = MAX_INT32) -> int:
        if len(self.codes) < at_least and not self.finish_reason:
            self._collect(at_least - len(self.codes))
        return len(self.codes)

    def mel(self, codes: int, frames: int, first: int, spoken: np.ndarray) -> np.ndarray:
        """Leaves out the voice and the codes that `s2mel` should still have, and sends them if it has not."""
        inputs = self._s2mel_inputs | self._context.priority(frames * MEL_HOP)
        inputs |= {"frames": int32(frames), "voice_id": strings(self._voice_id)}
        if first:
            inputs |= {"first": int32(first), "spoken_mel": spoken}
        if codes < len(self.codes):
            inputs["keep_codes"] = np.array([True])
        talked = {"codes": self.codes[:codes], "latents": np.concatenate(self._latents)[:codes]}
        sent = self._codes_sent if first else 0
        self._codes_sent = codes
        new = {name: each[sent:] for name, each in talked.items()}
        if sent:
            new["codes_sent"] = int32(sent)
        voice = {} if _sent_voices.get(self._voice_id) else self._voice
        try:
            outputs = self._context.call("s2mel", inputs | new | voice)
        except InvalidInput as error:
            if error.reason != Reason.FORGOTTEN:
                raise
            outputs = self._context.call("s2mel", inputs | talked | self._voice)
        _sent_voices.put(self._voice_id, True)
        return outputs["mel"]

    def audio(self, mel: np.ndarray, first: int, end: int) -> np.ndarray:
        inputs = {"mel": mel, "first": int32(first), "end": int32(end)}
        return self._context.call("bigvgan", inputs | self._context.priority(end * MEL_HOP))["audio"]

    def _collect(self, wanted: int) -> None:
        outputs = self._talker.collect(wanted)
        self.codes = np.concatenate([self.codes, outputs["codes"]])
        self._latents.append(outputs["latents"])
        self.finish_reason = read_string(outputs, "finish_reason")


def start_talker(
    context: RequestContext,
    request: Request,
    text: TokenizedText,
    cast: list[Performer],
    pause_after_first: bool,
) -> deque[RemoteSegment]:
    """Returns the request's segments in order. The prompt is sent when the first one asks for codes."""
    prompt = _prompt(text.ids, text.roles, cast, request.sampling)
    talker = TalkerSession(context, prompt, pause_after_first)
    return deque(
        RemoteSegment(context, talker, performer.conditioning.voice, request.flow, index)
        for index, performer in enumerate(cast)
    )


def start_retake(
    context: RequestContext,
    request: Request,
    text: TokenizedText,
    performer: Performer,
    index: int,
    seed: int,
) -> RemoteSegment:
    """Returns one segment again, with another seed. It is a job of its own, beside the later segments."""
    prompt = _prompt(
        [text.ids[index]], [text.roles[index]], [performer], replace(request.sampling, seed=seed)
    )
    talker = TalkerSession(context, prompt, pause_after_first=False, job=f"{context.job}-retake")
    return RemoteSegment(
        context, talker, performer.conditioning.voice, replace(request.flow, seed=seed), index
    )


def _prompt(
    ids: list[np.ndarray], roles: list[Role], cast: list[Performer], sampling: SamplingParams
) -> Tensors:
    """Sends each voice and each emotion once, however many segments have it."""
    voices = [each.conditioning.voice for each in cast]
    speakers, speaker_of = _distinct([each["speaker_latents"] for each in voices])
    emotions, emotion_of = _distinct([each.conditioning.emotion for each in cast])
    rows = np.array([speaker_of, emotion_of, [role.language_row for role in roles]], np.int32).T
    text = {
        "text_ids": np.concatenate(ids),
        "text_lengths": int32(*map(len, ids)),
        "language": int32(rows[0, 2]),
    }
    scene = {"cast": np.ascontiguousarray(rows)} if (rows != rows[0]).any() else {}
    return text | scene | {"speaker_latents": speakers, "emotion": emotions} | sampling.tensors()


def _distinct(arrays: list[np.ndarray]) -> tuple[np.ndarray, list[int]]:
    """Returns the distinct objects end to end, and each one's number among them."""
    distinct = {id(array): array for array in arrays}
    numbers = {key: number for number, key in enumerate(distinct)}
    return np.concatenate(list(distinct.values())), [numbers[id(array)] for array in arrays]
