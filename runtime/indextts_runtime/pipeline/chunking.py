"""Renders a segment piece by piece, while its later codes are still being decoded.

Where the pieces end depends only on the request, never on how far the talker happens to be, so a seed
repeats a stream too.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..acoustic.timing import MEL_FRAMES_PER_SEMANTIC, frame_count
from ..audio.features import BANDS, MEL_HOP, SAMPLE_RATE
from ..manifest.specs import S2MelSpec

# In mel frames, of which there are 86 a second.
CONTEXT = 86  # Already spoken, and shown to the flow model again.
LOOK_AHEAD = 16  # Rendered and thrown away, since the model ends its speech where its frames end.
LONGEST_CHUNK = 690
GROWTH = 2
SLACK = 0.25  # By which a chunk grows to finish its segment, since each chunk pays for the whole prompt.


class SegmentStages(Protocol):
    """The models, for one segment of one request."""

    def decode(self, at_least: int) -> int:
        """Waits for so many codes, and says how many there are. Fewer means that the segment has ended."""

    def mel(self, codes: int, frames: int, first: int, spoken: np.ndarray) -> np.ndarray: ...

    def audio(self, mel: np.ndarray, first: int, end: int) -> np.ndarray: ...


@dataclass(frozen=True)
class AudioPiece:
    audio: np.ndarray
    codes: int  # Of the segment, up to the end of this piece.
    ends_segment: bool


def whole(stages: SegmentStages, codes: int, frames: int) -> AudioPiece:
    if not frames:
        return AudioPiece(np.zeros(0, np.float32), codes, True)
    mel = stages.mel(codes, frames, 0, np.zeros((0, BANDS), np.float32))
    return AudioPiece(stages.audio(mel, 0, frames), codes, True)


class Chunker:
    """One stream's chunks. They keep growing from one segment to the next."""

    def __init__(self, spec: S2MelSpec, duration_factor: float, first_chunk_ms: int) -> None:
        self._spec, self._factor = spec, duration_factor
        self._frames_per_code = spec.frames_per_code * MEL_FRAMES_PER_SEMANTIC * duration_factor
        self._size = math.ceil(first_chunk_ms * SAMPLE_RATE / 1000 / MEL_HOP)
        self._slack = 0.0  # The first chunk waits for nothing that it does not need.

    def pieces(self, stages: SegmentStages) -> Iterator[AudioPiece]:
        receptive_field = self._spec.vocoder_reach
        mel, sent = np.zeros((0, BANDS), np.float32), 0
        while True:
            # The vocoder reads frames past the last that it gives, and those can then never change.
            end = sent + self._size
            codes = math.ceil((end + receptive_field + LOOK_AHEAD) / self._frames_per_code)
            most = codes + int(self._slack * self._size / self._frames_per_code)
            decoded = stages.decode(most + 1)
            is_last = decoded <= most
            self._size, self._slack = max(self._size, min(GROWTH * self._size, LONGEST_CHUNK)), SLACK

            codes = decoded if is_last else codes
            frames = frame_count(codes * self._spec.frames_per_code, self._factor)
            if is_last and not sent:
                yield whole(stages, codes, frames)
                return
            mel = np.concatenate([mel, stages.mel(codes, frames, len(mel), mel[-CONTEXT:])])
            mel, end = (mel, frames) if is_last else (mel[: end + receptive_field], end)
            first = max(0, sent - receptive_field)
            audio = stages.audio(mel[first:], sent - first, end - first)
            yield AudioPiece(audio, codes if is_last else int(end / self._frames_per_code), is_last)
            if is_last:
                return
            sent = end
