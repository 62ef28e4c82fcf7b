"""Declares how the decoder has steps taken, on the host's schedule or in a loop on the device."""

from typing import NamedTuple, Protocol

import numpy as np

from ..tensors import Tensors
from .interface import Buffer

CONTROL_TYPES = {
    "repetition_penalty": "float32",
    "temperature": "float32",
    "top_k": "int32",
    "top_p": "float32",
}


class BeamInputs(NamedTuple):
    """Holds the beam searches of a run, with one entry for each beam. A search's beams are neighbours."""

    # This has the controls, `seen`, the beam's `score` and its `rank`, its search's `width`, and its `row`.
    state: Tensors
    noise: np.ndarray  # [steps, beams, ranks]


class DecodedSteps(NamedTuple):
    """Holds what a run of decode steps gave. The next run may overwrite its logits."""

    codes: list[list[int]]  # They are listed by step, and then by row.
    latents: Buffer  # [steps, rows, width], or None if the model needs none.
    logits: Buffer  # [rows, codes], of the last step.
    candidates: Tensors | None = None  # These are the outputs of `beam_candidates`, by step and beam.


class DecodeSteps(Protocol):
    """Embeds each row's last code, runs GPT-2 on the cache's first rows and samples, one or more times."""

    max_steps: int
    max_beams: int  # It can go on with so many beams by itself, and then forks their pages too.
    reads_by_length: bool  # This is true if a longer span costs no time.

    def run(
        self, state: Tensors, draws: np.ndarray, span: int, samples: bool, beams: BeamInputs | None = None
    ) -> DecodedSteps:
        """Takes a step for each row of `draws`, from a `state` that holds the first step's other inputs.

        Without `samples`, the caller wants only the logits and the latents.
        """
