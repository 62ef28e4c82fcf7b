"""Declares what the scheduler and the decoder say to each other. A sequence is one segment being decoded."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..inputs.params import SamplingParams


@dataclass(frozen=True)
class Prompt:
    """A prompt is all that the decoder needs to start one segment of a request."""

    speaker_latents: np.ndarray
    emotion: np.ndarray
    text_ids: np.ndarray
    language: int
    segment: int
    sampling: SamplingParams


@dataclass(frozen=True)
class SequenceOutput:
    """Holds the codes that a sequence has gained since its last output."""

    sequence: int
    codes: np.ndarray
    latents: np.ndarray  # [codes, width], with a width of 0 if S2Mel needs none.
    finish_reason: str  # It is `stop`, `length`, or empty while the sequence goes on.


@dataclass(frozen=True)
class DecoderOutput:
    """Holds the result of one call to the decoder."""

    progress: list[SequenceOutput]
    free_slots: int


class BatchDecoder(Protocol):
    """Decodes a batch of sequences, which the caller names by ids of its own choice."""

    def prefill(self, sequence: int, prompt: Prompt) -> DecoderOutput:
        """Gives the prompt a slot for each beam. Its first code comes now, or from a later `decode`."""

    def decode(self, sequences: list[int], steps: int) -> DecoderOutput:
        """Advances the whole batch, and stops soon after a sequence ends. It reports on those named.

        If the KV cache cannot hold them all, those that are named last wait.
        """

    def release(self, sequences: list[int]) -> DecoderOutput:
        """Frees the slots of unfinished sequences. A finished one has freed its own."""
