"""One request's segments, as they pass through `talker`, `s2mel` and `bigvgan`."""

import numpy as np

from ..acoustic.mel_request import VOICE_INPUTS
from ..audio.features import MEL_HOP
from ..inputs.params import MAX_INT32, FlowParams
from ..tensors import Tensors, int32, read_string
from .context import RequestContext

# Segments that may decode before they are needed, which bounds what the talker holds for a job. A stream has
# few, as reading their prompts would delay its next chunk.
WHOLE_AHEAD, STREAM_AHEAD = 31, 2


class TalkerSession:
    """A job's conversation with the talker, which hands the segments over in order."""

    def __init__(self, job: RequestContext, prompt: Tensors, in_a_hurry: bool) -> None:
        """If `in_a_hurry`, the talker rests after its first answer, to leave the device to the rendering."""
        self._job, self._left = job, len(prompt["text_lengths"])
        self._next = prompt | ({"ahead": int32(0), "hold": np.array([True])} if in_a_hurry else {})

    def collect(self, wanted: int) -> Tensors:
        ahead = STREAM_AHEAD if self._job.streams else WHOLE_AHEAD
        inputs, self._next = {"wanted": int32(wanted), "ahead": int32(ahead)} | self._next, {}
        self._job.is_talking = True
        answer = self._job.call("talker", inputs)
        self._left -= bool(read_string(answer, "finish_reason"))
        self._job.is_talking = bool(self._left)
        return answer


class RemoteSegment:
    """The `chunks.SegmentStages` of the server."""

    def __init__(
        self, job: RequestContext, talk: TalkerSession, voice: Tensors, flow: FlowParams, index: int
    ) -> None:
        self._job, self._talk = job, talk
        self._fixed = (
            {name: voice[name] for name in VOICE_INPUTS} | flow.tensors() | {"segment": int32(index)}
        )
        self._latents: list[np.ndarray] = []
        self.codes = int32()
        self.finish_reason = ""

    def decode(self, at_least: int = MAX_INT32) -> int:
        if len(self.codes) < at_least and not self.finish_reason:
            answer = self._talk.collect(at_least - len(self.codes))
            self.codes = np.concatenate([self.codes, answer["codes"]])
            self._latents.append(answer["latents"])
            self.finish_reason = read_string(answer, "finish_reason")
        return len(self.codes)

    def mel(self, codes: int, frames: int, first: int, spoken: np.ndarray) -> np.ndarray:
        inputs = {
            "codes": self.codes[:codes],
            "latents": np.concatenate(self._latents)[:codes],
            "frames": int32(frames),
            "first": int32(first),
            "spoken_mel": spoken,
        }
        return self._job.call("s2mel", inputs | self._fixed | self._job.lead(frames * MEL_HOP))["mel"]

    def audio(self, mel: np.ndarray, first: int, end: int) -> np.ndarray:
        inputs = {"mel": mel, "first": int32(first), "end": int32(end)}
        return self._job.call("bigvgan", inputs | self._job.lead(end * MEL_HOP))["audio"]
