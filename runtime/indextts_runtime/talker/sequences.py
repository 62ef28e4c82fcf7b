"""What the scheduler and the decoder say to each other."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..inputs.params import SamplingParams


@dataclass(frozen=True)
class Prompt:
    """One segment of a request."""

    speaker_latents: np.ndarray
    emotion: np.ndarray
    text_ids: np.ndarray
    language: int
    segment: int
    sampling: SamplingParams


@dataclass(frozen=True)
class SequenceOutput:
    """A sequence's codes since its last report."""

    sequence: int
    codes: np.ndarray
    latents: np.ndarray  # One row for each code, of no width if the model needs none.
    finish_reason: str  # `stop`, `length`, or empty while it goes on.


@dataclass(frozen=True)
class DecoderOutput:
    progress: list[SequenceOutput]
    free_slots: int


class BatchDecoder(Protocol):
    def prefill(self, sequence: int, prompt: Prompt) -> DecoderOutput:
        """Reads the prompt into a free slot, and picks the first code."""

    def decode(self, sequences: list[int], steps: int) -> DecoderOutput:
        """Advances the whole batch, stopping early when a sequence ends. Reports on those named."""

    def release(self, sequences: list[int]) -> DecoderOutput:
        """Forgets unfinished sequences. A finished one is forgotten once it has been reported."""
