"""Checks at the start that the device chooses beams as the host does, and otherwise leaves it to the host."""

import sys
from collections.abc import Callable

import numpy as np

from ..errors import first_line
from ..inputs.params import SamplingParams
from ..manifest.specs import TalkerSpec
from .sequences import Prompt
from .steps import Stepper

TRIAL_CODES = 24  # So many cross the end of a page, and take several runs of steps.


def check_beam_loop(stepper: Stepper, spec: TalkerSpec, codes_of: Callable[[Prompt], list[int]]) -> None:
    """Captures the beams' CUDA graphs, and runs one search both ways. `codes_of` decodes a prompt."""
    most = stepper.max_beams
    if most < 2:
        return
    sampling = SamplingParams(
        temperature=2, top_p=1, num_beams=min(3, most), max_mel_tokens=min(TRIAL_CODES, spec.max_codes)
    )
    latents, emotion = np.zeros((spec.speaker_rows, spec.width), np.float32), np.zeros(spec.width, np.float32)
    prompt = Prompt(latents, emotion, np.arange(8, dtype=np.int32), 0, 0, sampling)
    stepper.max_beams = 0
    expected = codes_of(prompt)
    stepper.max_beams = most
    try:
        stepper.capture_beam_graphs()
        problem = "" if codes_of(prompt) == expected else "it chooses other codes"
    except Exception as error:  # Drivers raise every kind.
        problem = first_line(error)
    if problem:
        stepper.max_beams = 0
        print(
            f"warning: the device cannot choose beams, so the host does ({problem})",
            file=sys.stderr,
            flush=True,
        )
