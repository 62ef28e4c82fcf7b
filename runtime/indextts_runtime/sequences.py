"""What the scheduler and the decoder say to each other."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from .controls import Sampling


@dataclass(frozen=True)
class Prompt:
    """One segment of a request."""

    speaker_latents: np.ndarray
    emotion: np.ndarray
    text_ids: np.ndarray
    language: int
    segment: int
    sampling: Sampling


@dataclass(frozen=True)
class Progress:
    """A sequence's codes since its last report."""

    sequence: int
    codes: np.ndarray
    latents: np.ndarray  # One row for each code, of no width if the model needs none.
    finish_reason: str  # `stop`, `length`, or empty while it goes on.


@dataclass(frozen=True)
class Report:
    progress: list[Progress]
    free_slots: int


class BatchDecoder(Protocol):
    def start(self, sequence: int, prompt: Prompt) -> Report:
        """Reads the prompt into a free slot, and picks the first code."""

    def advance(self, sequences: list[int], steps: int) -> Report:
        """Advances the whole batch, stopping early when a sequence ends. Reports on those named."""

    def release(self, sequences: list[int]) -> Report:
        """Forgets unfinished sequences. A finished one is forgotten once it has been reported."""
