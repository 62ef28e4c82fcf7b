"""x"""

from dataclasses import dataclass, field

import numpy as np

from ..audio.features import BANDS
from ..engines.interface import Buffer
from ..inputs.params import FlowParams
from ..tensors import Tensors, float32


@dataclass(eq=False)
class MelRequest:
    """Codes that make `frames` frames, of which those from `first` on are wanted.

    `spoken` is the mel just before `first`. The solver leads those frames straight from their noise to it,
    which is how the model saw frames in training, and the new ones carry on from there.
    """

    codes: np.ndarray
    latents: np.ndarray
    voice: Tensors  # `prompt_mel`, `prompt_condition` and `style`.
    flow: FlowParams
    segment: int
    frames: int
    first: int = 0
    spoken: np.ndarray = field(default_factory=lambda: np.zeros((0, BANDS), np.float32))
    state: "SolverState | None" = None
    result: np.ndarray | None = None

    @property
    def target(self) -> int:
        return self.frames - self.first + len(self.spoken)

    @property
    def length(self) -> int:
        return len(self.voice["prompt_mel"]) + self.target

    @property
    def is_guided(self) -> bool:
        """Whether the next step also runs the unconditioned branch."""
        return bool(self.flow.cfg_rate) and not (self.state and self.state.reuses)

    @property
    def mix(self) -> np.ndarray:
        """Guidance pushes the velocity away from the unconditioned one."""
        return float32(1 + self.flow.cfg_rate, -self.flow.cfg_rate) if self.is_guided else float32(1)


@dataclass
class SolverState:
    """Where Euler's method has got to, from noise towards the mel."""

    mel: Buffer
    context: Buffer
    times: np.ndarray  # Now, and those to come.
    lead: tuple[Buffer, Buffer]  # The noise of the spoken frames, and the way from it to their mel.
    guidance: Buffer = None  # What it last added to the velocity.
    reuses: int = 0  # Steps that are yet to add the same, and so save a branch.


VOICE_INPUTS = ("prompt_mel", "prompt_condition", "style")
