"""Codes to mel: the code decoder, the length regulator and the flow solver."""

from itertools import pairwise

import numpy as np

from .audio.features import BANDS
from .controls import Flow
from .engine import Buffer, Engine
from .repository import Repository
from .tensors import Tensors, float32

MEL_FRAMES_PER_SEMANTIC = 1.72


def frame_sources(semantic_frames: int, frames: int) -> np.ndarray:
    """Nearest-neighbour stretching. In float32, as in torch, or a frame now and then picks its neighbour."""
    scale = np.float32(semantic_frames) / np.float32(frames)
    return np.minimum((np.arange(frames, dtype=np.float32) * scale).astype(np.int32), semantic_frames - 1)


def regulate(regulator: Engine, semantic: Buffer, frames: int) -> Buffer:
    sources = frame_sources(semantic.shape[1], frames)[None]
    return regulator.run({"semantic": semantic, "sources": sources})["condition"]


def flow_noise(seed: int, segment: int, frames: int) -> np.ndarray:
    return np.random.RandomState([seed, segment]).standard_normal((frames, BANDS)).astype(np.float32)


class S2Mel:
    def __init__(self, repository: Repository) -> None:
        self._frames_per_code = repository.manifest.s2mel.frames_per_code
        self._device = device = repository.device
        self._decode, self._regulator = device.load("code_decoder"), device.load("length_regulator")
        self._context, self._step = device.load("flow_context"), device.load("flow_step")

    def render(
        self, codes: np.ndarray, latents: np.ndarray, voice: Tensors, flow: Flow, segment: int
    ) -> np.ndarray:
        """The segment's [frames, 80] mel. `voice` has `prompt_mel`, `prompt_condition` and `style`."""
        frames = int(len(codes) * self._frames_per_code * MEL_FRAMES_PER_SEMANTIC * flow.duration_factor)
        if not frames:
            return np.zeros((0, BANDS), np.float32)
        semantic = self._decode.run({"codes": codes[None], "latents": latents[None]})["semantic"]
        return self.solve(regulate(self._regulator, semantic, frames), voice, flow, segment)

    def solve(self, condition: Buffer, voice: Tensors, flow: Flow, segment: int) -> np.ndarray:
        """Euler's method from noise to mel, pushed away from the unconditioned velocity by `cfg_rate`."""
        mix = float32(1 + flow.cfg_rate, -flow.cfg_rate) if flow.cfg_rate else float32(1)
        inputs = {name: tensor[None] for name, tensor in voice.items()} | {"condition": condition}
        context = self._context.run(inputs)["context"][:, : len(mix)]
        mel = flow_noise(flow.seed, segment, condition.shape[1])[None]
        for now, then in pairwise(np.linspace(0, 1, flow.diffusion_steps + 1, dtype=np.float32)):
            step = {"mel": mel, "context": context, "time": float32(now), "weights": (then - now) * mix[None]}
            mel = self._step.run(step)["next_mel"]
        return self._device.to_host(mel)[0]
