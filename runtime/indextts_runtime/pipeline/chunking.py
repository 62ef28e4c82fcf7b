"""Cuts a stream into chunks: it renders a segment piece by piece, while its later codes are being decoded.

A piece's audio depends only on where it and those before it end, which `cuts.py` decides. All lengths here
are in mel frames.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ..acoustic.timing import MEL_FRAMES_PER_SEMANTIC, frame_count
from ..audio.features import BANDS
from ..inputs.params import MAX_INT32
from ..manifest.specs import S2MelSpec
from .cuts import CONTEXT, LOOK_AHEAD, Cut, Cuts, Timing


class SegmentStages(Protocol):
    """Runs the talker, S2Mel and the vocoder for one segment of one request."""

    @property
    def finish_reason(self) -> str:
        """It is empty until `decode` has given the segment's last code."""

    def decode(self, at_least: int) -> int:
        """Waits for so many codes, and says how many there are. There are fewer only at the segment's end."""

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
    cut: int | None = None  # In a stream that is cut, it has the frames, or 0 if it ends its segment.


def render_whole(stages: SegmentStages, codes: int, frames: int) -> AudioPiece:
    """Renders a finished segment as one piece."""
    if not frames:
        return AudioPiece(np.zeros(0, np.float32), codes, ends_segment=True)
    mel = stages.mel(codes, frames, 0, np.zeros((0, BANDS), np.float32))
    return AudioPiece(stages.audio(mel, 0, frames), codes, ends_segment=True)


class Chunker:
    """Renders one stream's segments in the chunks that `cuts` chooses."""

    def __init__(self, spec: S2MelSpec, duration_factor: float, cuts: Cuts) -> None:
        self._spec, self._duration_factor, self._cuts = spec, duration_factor, cuts
        self._frames_per_code = spec.frames_per_code * MEL_FRAMES_PER_SEMANTIC * duration_factor
        self._beyond = spec.vocoder_reach + LOOK_AHEAD  # So many frames past a chunk's end are rendered too.

    def pieces(self, stages: SegmentStages) -> Iterator[AudioPiece]:
        mel = np.zeros((0, BANDS), np.float32)
        sent = decoded = 0
        while True:
            began, decoded_before = time.monotonic(), decoded
            cut = self._cuts.next(self._frames_allowed(decoded) - sent)
            decoded, end = self._wait_for_codes(stages, sent, cut)
            codes = self._codes_for(end) if end else decoded
            frames = frame_count(codes * self._spec.frames_per_code, self._duration_factor)
            new_frames = (decoded - decoded_before) * self._frames_per_code
            pace, began = (time.monotonic() - began) / new_frames if new_frames else 0, time.monotonic()

            rendered = frames - len(mel) + len(mel[-CONTEXT:])
            if not end and not sent:
                piece = replace(render_whole(stages, codes, frames), cut=0)
            else:
                mel = np.concatenate([mel, stages.mel(codes, frames, len(mel), mel[-CONTEXT:])])
                if end:
                    # The frames that the vocoder reads past `end` are kept, so that they never change.
                    mel = mel[: end + self._spec.vocoder_reach]
                audio = self._vocode(stages, mel, sent, end or frames)
                spoken_codes = int(end / self._frames_per_code) if end else codes
                piece = AudioPiece(audio, spoken_codes, not end, end and end - sent)
            timing = Timing((end or frames) - sent, rendered, time.monotonic() - began, pace)
            self._cuts.note(timing, piece.ends_segment)
            yield piece
            if not end:
                return
            sent = end

    def _wait_for_codes(self, stages: SegmentStages, sent: int, cut: Cut | None) -> tuple[int, int]:
        """Returns the codes that there are, and the frame at which the chunk ends, or 0 with its segment."""
        if not cut:
            return stages.decode(MAX_INT32), 0
        most = self._codes_for(sent + cut.frames) + int(cut.slack / self._frames_per_code)
        decoded = stages.decode(most + 1)
        if stages.finish_reason and decoded <= max(most, self._codes_for(sent + cut.ready)):
            return decoded, 0
        # One code is left over, as it is what shows that the segment goes on.
        return decoded, max(sent + cut.frames, min(sent + cut.ready, self._frames_allowed(decoded - 1)))

    def _codes_for(self, end: int) -> int:
        return math.ceil((end + self._beyond) / self._frames_per_code)

    def _frames_allowed(self, codes: int) -> int:
        return math.ceil(codes * self._frames_per_code) - 1 - self._beyond

    def _vocode(self, stages: SegmentStages, mel: np.ndarray, first: int, end: int) -> np.ndarray:
        """Sends the vocoder no earlier frames than it can see."""
        skipped = max(0, first - self._spec.vocoder_reach)
        return stages.audio(mel[skipped:], first - skipped, end - skipped)
