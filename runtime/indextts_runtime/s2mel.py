"""Codes to mel: the code decoder, the length regulator and the flow solver."""

from itertools import pairwise, product

import numpy as np

from .audio.features import BANDS
from .controls import Flow
from .engines.base import Buffer, Engine, bucket
from .repository import Repository
from .tensors import Tensors, float32, int32

MEL_FRAMES_PER_SEMANTIC = 1.72
# Past the last bucket a step takes so long that launching its kernels one by one costs nothing.
PROMPT_BUCKETS = [256, 448, 640, 960, 1344]
FRAME_BUCKETS = [*range(64, 512, 64), *range(512, 1024, 128), *range(1024, 2049, 256)]
BRANCHES = 2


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
        self._device, load = repository.device, repository.load
        self._decode, self._regulator = load("code_decoder"), load("length_regulator")
        self._context, self._step = load("flow_context"), load("flow_step")
        if self._step.replays and repository.records_at_start:
            width = int(repository.manifest.graphs["flow_step"].inputs["context"][-1])
            for prompt, frames in product(reversed(PROMPT_BUCKETS), reversed(FRAME_BUCKETS)):
                context = self._device.zeros((1, BRANCHES, prompt + frames, width), "float32")
                self._integrate(np.zeros((frames, BANDS), np.float32), context, Flow(diffusion_steps=1))

    def render(
        self, codes: np.ndarray, latents: np.ndarray, voice: Tensors, flow: Flow, segment: int
    ) -> np.ndarray:
        """The segment's [frames, 80] mel. `voice` has `prompt_mel`, `prompt_condition` and `style`."""
        frames = int(len(codes) * self._frames_per_code * MEL_FRAMES_PER_SEMANTIC * flow.duration_factor)
        if not frames:
            return np.zeros((0, BANDS), np.float32)
        semantic = self._decode.run({"codes": codes[None], "latents": latents[None]})["semantic"]
        inputs = {name: tensor[None] for name, tensor in voice.items()}
        inputs["condition"] = regulate(self._regulator, semantic, frames)
        return self._integrate(
            flow_noise(flow.seed, segment, frames), self._context.run(inputs)["context"], flow
        )

    def _integrate(self, noise: np.ndarray, context: Buffer, flow: Flow) -> np.ndarray:
        """Euler's method from noise to mel, pushed away from the unconditioned velocity by `cfg_rate`."""
        mix = float32(1 + flow.cfg_rate, -flow.cfg_rate) if flow.cfg_rate else float32(1)
        frames, prompt = len(noise), context.shape[2] - len(noise)
        mel, context = noise[None], context[:, : len(mix)]
        replay = self._step.replays and frames <= FRAME_BUCKETS[-1] and len(mix) == BRANCHES
        if replay:  # The padding goes at the two ends, so that prompt and target stay side by side.
            before, after = bucket(prompt, PROMPT_BUCKETS) - prompt, bucket(frames, FRAME_BUCKETS) - frames
            left, right = (
                self._device.zeros((1, BRANCHES, n, context.shape[3]), "float32") for n in (before, after)
            )
            context = self._device.concatenate([left, context, right], axis=2)
            mel = np.pad(mel, ((0, 0), (0, after), (0, 0)))
        fixed = {"context": context, "prompt_frames": int32(prompt), "frames": int32(frames)}
        for now, then in pairwise(np.linspace(0, 1, flow.diffusion_steps + 1, dtype=np.float32)):
            step = {"mel": mel, "time": float32(now), "weights": (then - now) * mix[None]}
            mel = self._step.run(step | fixed, replay)["next_mel"]
        return self._device.to_host(mel)[0, :frames]
