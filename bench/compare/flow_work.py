"""Counts the flow model's arithmetic for the standard request. Unlike times, counts carry over to a GPU."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from indextts_export.checkpoint import locate
from indextts_export.checkpoint.reader import Checkpoint
from indextts_export.networks.flow import FlowPrompt, FlowSize, FlowStep
from indextts_protocol.table import TABLE
from indextts_runtime.acoustic.timing import frame_count
from indextts_runtime.audio.features import BANDS, MEL_HOP, SAMPLE_RATE
from indextts_runtime.manifest.specs import S2MelSpec
from indextts_runtime.pipeline.chunking import Chunker
from indextts_runtime.pipeline.cuts import Doubling

from ..standard import CODES, LONG_VOICE_SECONDS, VOICE_SECONDS


def flow_work(checkpoint: Path, spec: S2MelSpec) -> dict[str, int]:
    """Returns the floating-point operations of each workload, by its name."""
    counter = FlowCounter(Checkpoint(locate.from_directory(checkpoint)).flow_size, spec)
    work = {}
    for seconds in (VOICE_SECONDS, LONG_VOICE_SECONDS):
        work[f"{seconds} s voice"] = counter.whole(seconds)
        work[f"{seconds} s voice, streamed"] = counter.streamed(seconds)
        if spec.prompt_every:
            work[f"once for a {seconds} s voice"] = counter.once_for_a_voice(seconds)
    return work


class FlowCounter:
    """Counts the products and convolutions of the plain networks, which it runs on shapes alone."""

    def __init__(self, size: FlowSize, spec: S2MelSpec) -> None:
        self._size, self._spec = size, spec
        with torch.device("meta"):
            self._step = FlowStep(size).requires_grad_(False)
            self._modulation = torch.empty(1, *size.modulation)

    def whole(self, voice_seconds: int) -> int:
        return self._solve(voice_seconds, frame_count(CODES * self._spec.frames_per_code))

    def streamed(self, voice_seconds: int) -> int:
        segment = RecordingSegment()
        list(Chunker(self._spec, 1.0, Doubling(TABLE["first_chunk_ms"].default)).pieces(segment))
        return sum(self._solve(voice_seconds, frames) for frames in segment.target_frames)

    def once_for_a_voice(self, voice_seconds: int) -> int:
        steps, every = range(self._spec.steps), self._spec.prompt_every
        entries = sum(
            len({step // every for step in branch}) for branch in (steps, steps[:: self._spec.guide_every])
        )
        with torch.device("meta"):
            context = torch.empty(1, _frames_in(voice_seconds), self._size.width)
            return entries * count_flops(FlowPrompt(self._step.estimator), context, self._modulation)

    def _solve(self, voice_seconds: int, frames: int) -> int:
        prompt_frames, width = _frames_in(voice_seconds), self._size.width
        with torch.device("meta"):
            padding, prompt = torch.zeros(1, dtype=torch.int32), []
            if self._spec.prompt_every:
                halo = self._step.estimator.halo
                prompt = [torch.empty(1, 1, 2 * self._size.layers, prompt_frames - halo, width), padding]
                prompt_frames = halo
            mel, context = torch.empty(1, frames, BANDS), torch.empty(1, 1, prompt_frames + frames, width)
            branch = count_flops(
                self._step, mel, context, self._modulation, torch.empty(1, 1), padding, *prompt
            )
        # Every step runs the conditioned branch, and a step with guidance also runs the other.
        return branch * (self._spec.steps + math.ceil(self._spec.steps / self._spec.guide_every))


@dataclass
class RecordingSegment:
    """Stands in for the stages behind `Chunker`, and notes how many frames each chunk's flow works on."""

    target_frames: list[int] = field(default_factory=list)
    finish_reason: str = ""

    def decode(self, at_least: int) -> int:
        self.finish_reason = "length" if at_least >= CODES else ""
        return min(at_least, CODES)

    def mel(self, codes: int, frames: int, first: int, spoken: np.ndarray) -> np.ndarray:
        self.target_frames.append(len(spoken) + frames - first)
        return np.zeros((frames - first, BANDS), np.float32)

    def audio(self, mel: np.ndarray, first: int, end: int) -> np.ndarray:
        return np.zeros((end - first) * MEL_HOP, np.float32)


def count_flops(network: torch.nn.Module, *inputs: torch.Tensor) -> int:
    with FlopCounterMode(display=False) as counter:
        network(*inputs)
    return int(counter.get_total_flops())


def _frames_in(seconds: int) -> int:
    return seconds * SAMPLE_RATE // MEL_HOP
