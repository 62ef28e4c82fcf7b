"""Cuts a stream into chunks: it renders a segment piece by piece, while its later codes are being decoded.

Where the pieces end depends only on the request, never on how far the talker happens to be, so a seed
repeats a stream too. All lengths here are in mel frames, of which there are 86 a second.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..acoustic.timing import MEL_FRAMES_PER_SEMANTIC, frame_count
from ..audio.features import BANDS, MEL_HOP, SAMPLE_RATE
from ..manifest.specs import S2MelSpec

# So many frames that were already spoken are shown to the flow model again, for it to carry on from.
CONTEXT = 86
# So many frames are rendered and thrown away, because the model ends its speech where its frames end.
LOOK_AHEAD = 16
# Each chunk is GROWTH times as long as the one before, up to LONGEST_CHUNK.
GROWTH = 2
LONGEST_CHUNK = 690
# A chunk may grow by this share to finish its segment, because each chunk pays for the whole voice prompt.
SLACK = 0.25
REPLY_SLACK = 1.5  # A reply's segments are single sentences, and a short last chunk of each would add up.


class SegmentStages(Protocol):
    """Runs the talker, S2Mel and the vocoder for one segment of one request."""

    def decode(self, at_least: int) -> int:
        """Waits for so many codes, and says how many there are. Fewer means that the segment has ended."""

    def mel(self, codes: int, frames: int, first: int, spoken: np.ndarray) -> np.ndarray:
        """Stretches the first `codes` codes to `frames` frames, and returns the mel from frame `first` on."""

    def audio(self, mel: np.ndarray, first: int, end: int) -> np.ndarray:
        """Returns the waveform of frames `first` to `end`. The other frames are context."""


@dataclass(frozen=True)
class AudioPiece:
    """A piece is the raw audio of one chunk, before fades and pauses are added."""

    audio: np.ndarray
    codes: int  # So many of the segment's codes have been spoken by the end of this piece.
    ends_segment: bool


def render_whole(stages: SegmentStages, codes: int, frames: int) -> AudioPiece:
    """Renders a finished segment as one piece."""
    if not frames:
        return AudioPiece(np.zeros(0, np.float32), codes, ends_segment=True)
    mel = stages.mel(codes, frames, 0, np.zeros((0, BANDS), np.float32))
    return AudioPiece(stages.audio(mel, 0, frames), codes, ends_segment=True)


class Chunker:
    """Decides where one stream's chunks end. They keep growing from one segment to the next."""

    def __init__(
        self, spec: S2MelSpec, duration_factor: float, first_chunk_ms: int, in_reply: bool = False
    ) -> None:
        self._spec = spec
        self._duration_factor = duration_factor
        self._frames_per_code = spec.frames_per_code * MEL_FRAMES_PER_SEMANTIC * duration_factor
        self._chunk_frames = math.ceil(first_chunk_ms * SAMPLE_RATE / 1000 / MEL_HOP)
        self._slack = 0.0  # The first chunk waits for nothing that it does not need.
        self._later_slack = REPLY_SLACK if in_reply else SLACK

    def pieces(self, stages: SegmentStages) -> Iterator[AudioPiece]:
        receptive_field = self._spec.vocoder_reach
        mel = np.zeros((0, BANDS), np.float32)
        sent = 0
        while True:
            end = sent + self._chunk_frames
            codes, is_last = self._wait_for_codes(stages, end + receptive_field + LOOK_AHEAD)
            frames = frame_count(codes * self._spec.frames_per_code, self._duration_factor)
            if is_last and sent == 0:
                yield render_whole(stages, codes, frames)
                return

            mel = np.concatenate([mel, stages.mel(codes, frames, len(mel), mel[-CONTEXT:])])
            if is_last:
                yield AudioPiece(self._vocode(stages, mel, sent, frames), codes, ends_segment=True)
                return

            # The frames that the vocoder reads past `end` are kept, so that they never change afterwards.
            mel = mel[: end + receptive_field]
            spoken_codes = int(end / self._frames_per_code)
            yield AudioPiece(self._vocode(stages, mel, sent, end), spoken_codes, ends_segment=False)
            sent = end

    def _wait_for_codes(self, stages: SegmentStages, frames: int) -> tuple[int, bool]:
        """Returns how many codes the next chunk renders, and whether they are all that the segment has."""
        needed = math.ceil(frames / self._frames_per_code)
        most = needed + int(self._slack * self._chunk_frames / self._frames_per_code)
        decoded = stages.decode(most + 1)
        self._grow()
        if decoded <= most:
            return decoded, True
        return needed, False

    def _grow(self) -> None:
        if self._chunk_frames < LONGEST_CHUNK:
            self._chunk_frames = min(GROWTH * self._chunk_frames, LONGEST_CHUNK)
        self._slack = self._later_slack

    def _vocode(self, stages: SegmentStages, mel: np.ndarray, first: int, end: int) -> np.ndarray:
        """Sends the vocoder no earlier frames than it can see."""
        skipped = max(0, first - self._spec.vocoder_reach)
        return stages.audio(mel[skipped:], first - skipped, end - skipped)
