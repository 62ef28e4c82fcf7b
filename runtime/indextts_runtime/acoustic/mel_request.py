"""Describes one call to S2Mel, and how far the flow solver has got with it."""

import hashlib
from dataclasses import dataclass, field

import numpy as np

from ..audio.features import BANDS
from ..engines.interface import Buffer
from ..inputs.params import FlowParams
from ..tensors import Tensors, float32

# S2Mel takes these tensors of an encoded voice.
VOICE_INPUTS = ("prompt_mel", "prompt_condition", "style")
# Classifier-free guidance runs a conditioned and an unconditioned branch.
GUIDED_BRANCHES = 2


def voice_digest(voice: Tensors) -> str:
    return hashlib.sha256(b"".join(voice[name].tobytes() for name in VOICE_INPUTS)).hexdigest()


@dataclass
class SolverState:
    """Holds where the solver has got to, on the way from noise at time 0 to the mel at time 1."""

    mel: Buffer
    context: Buffer  # [branches, frames, width], the conditioning, which is projected once.
    times: np.ndarray  # The first is the present time, and the rest are to come.
    # At time t, the frames that were already spoken are set to `spoken_noise + t * spoken_velocity`.
    spoken_noise: Buffer
    spoken_velocity: Buffer
    guidance: Buffer = None  # This is what guidance last added to the velocity.
    guidance_reuses: int = 0  # So many more steps add the same, and so save the unconditioned branch.
    # A multistep solver keeps the last step's conditioned velocity, and that step's size.
    last_velocity: Buffer = None
    last_step_size: float = 0
    # With a prompt cache, these are the name of each branch's prompt, and the time for it at each step.
    prompt_names: tuple[str, ...] = ()
    prompt_times: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))

    @property
    def steps_left(self) -> int:
        return len(self.times) - 1

    @property
    def step_size(self) -> np.float32:
        return self.times[1] - self.times[0]


@dataclass(eq=False)
class MelRequest:
    """Asks for the mel of codes that are stretched to `frames` frames, from frame `first` on.

    `spoken` is the mel just before `first`. The solver leads those frames straight from their noise to it,
    which is how the model saw frames in training, and the new ones carry on from there.
    """

    codes: np.ndarray
    latents: np.ndarray
    voice: Tensors
    flow: FlowParams
    segment: int
    frames: int
    first: int = 0
    spoken: np.ndarray = field(default_factory=lambda: np.zeros((0, BANDS), np.float32))
    voice_id: str = ""  # Without one, the voice is known by a digest of its tensors.
    state: SolverState | None = None
    result: np.ndarray | None = None

    @property
    def target_frames(self) -> int:
        """The number of frames that the solver works on, which are the spoken ones and the new ones."""
        return len(self.spoken) + self.frames - self.first

    @property
    def prompt_frames(self) -> int:
        return len(self.voice["prompt_mel"])

    @property
    def total_frames(self) -> int:
        """The number of frames that the DiT attends to, which includes the voice's prompt."""
        return self.prompt_frames + self.target_frames

    @property
    def is_guided(self) -> bool:
        """Whether the next step runs the unconditioned branch too."""
        reuses_guidance = self.state is not None and self.state.guidance_reuses > 0
        return self.flow.cfg_rate != 0 and not reuses_guidance

    @property
    def branches(self) -> int:
        return GUIDED_BRANCHES if self.is_guided else 1

    @property
    def branch_weights(self) -> np.ndarray:
        """The weight of each branch's velocity. Guidance pushes away from the unconditioned one."""
        if self.is_guided:
            return float32(1 + self.flow.cfg_rate, -self.flow.cfg_rate)
        return float32(1)
